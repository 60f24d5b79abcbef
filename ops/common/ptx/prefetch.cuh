#pragma once

namespace fusekit::ptx {

/// Safe before `wait_for_prior_kernel`: all writes pass through L2, so it never holds a stale copy.
__device__ inline void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The same for a run of whole, aligned 16-byte vectors. It does nothing before Hopper.
__device__ inline void prefetch_l2([[maybe_unused]] const void* address, [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

}  // namespace fusekit::ptx
