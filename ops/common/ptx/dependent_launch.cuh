// Programmatic dependent launch: on Hopper a kernel may start while the one before it in the stream still runs.
#pragma once

namespace fusekit::ptx {

/// Every kernel must call this before it touches global memory, weights included. Keep `__restrict__` off the
/// pointers: it lets the compiler move loads above the wait.
__device__ inline void wait_for_prior_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has called this, the next kernel may run as far as its own wait.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace fusekit::ptx
