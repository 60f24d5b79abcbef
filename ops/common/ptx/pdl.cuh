// Programmatic dependent launch (PDL): on Hopper a kernel may start while the previous kernel in the stream still runs.
#pragma once

namespace fusekit::ptx {

/// Waits until the previous kernel is complete. Every kernel must wait before it touches global memory, weights
/// included, unless its PdlDependency says otherwise. Keep `__restrict__` off the pointers, or the compiler may move
/// loads above the wait.
__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Replaces `pdl_wait` in a kernel that overtakes a GEMM. The kernels before that GEMM are complete, but only an
/// acquire keeps loads from hitting stale lines in this SM's L1.
__device__ inline void pdl_acquire_without_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acquire.gpu;" ::: "memory");
#endif
}

/// Once every CTA has called this function, the next kernel may run as far as its `pdl_wait`.
__device__ inline void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace fusekit::ptx
