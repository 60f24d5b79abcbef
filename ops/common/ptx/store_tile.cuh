#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// A TMA store of a 2D box from shared memory, with an L2 eviction policy, which CUTLASS's own wrapper lacks.
__device__ inline void store_tile(const void* map, const void* source, int x, int y, uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%2, %3}], [%1], %4;" ::"l"(map),
      "r"(static_cast<uint32_t>(__cvta_generic_to_shared(source))), "r"(x), "r"(y), "l"(policy)
      : "memory");
}

}  // namespace fusekit::ptx
