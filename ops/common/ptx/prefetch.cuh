#pragma once

namespace fusekit::ptx {

/// Safe before `wait_for_prior_kernel`: all writes pass through L2, so it never holds a stale copy.
__device__ inline void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

}  // namespace fusekit::ptx
