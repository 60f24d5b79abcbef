// Programmatic dependent launch: on Hopper a kernel may start while the one before it in the stream still runs.
#pragma once

namespace fusekit::ptx {

/// Every kernel must call this before it touches global memory, weights included, unless a `Prior` says
/// otherwise. Keep `__restrict__` off the pointers: it lets the compiler move loads above the wait.
__device__ inline void wait_for_prior_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// For a kernel that overtakes the one before it, in place of the wait. The earlier kernels are complete, but only an
/// acquire keeps loads from hitting what this SM's L1 held before those kernels wrote.
__device__ inline void see_completed_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acquire.gpu;" ::: "memory");
#endif
}

/// Once every block has called this, the next kernel may run as far as its own wait.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace fusekit::ptx

namespace fusekit {

/// `value`, worked out before what follows. The compiler would otherwise leave that until after the wait, where it
/// adds to the latency.
__device__ inline unsigned computed_now(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// The same for an address in global memory.
template <typename T>
__device__ inline T* computed_now(T* address) {
  auto global = __cvta_generic_to_global(address);
  asm volatile("" : "+l"(global));
  return static_cast<T*>(__cvta_global_to_generic(global));
}

template <typename T>
__device__ inline T* computed_now_shared(T* address) {
  return static_cast<T*>(
      __cvta_shared_to_generic(computed_now(static_cast<unsigned>(__cvta_generic_to_shared(address)))));
}

}  // namespace fusekit
