#pragma once

namespace fusekit::ptx {

/// A prefetch is safe before `pdl_wait`: all writes pass through L2, so L2 never holds a stale copy.
__device__ inline void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// L1 can hold a stale copy, so this prefetch must follow `pdl_wait`.
__device__ inline void prefetch_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address) : "memory");
}

}  // namespace fusekit::ptx
