#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// The address of `own` in the CTA of `rank`, in distributed shared memory.
__device__ inline uint32_t map_to_cta(uint32_t rank, const void* own) {
  auto address = static_cast<uint32_t>(__cvta_generic_to_shared(own));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Stores into the shared memory of another CTA of the cluster, and counts the bytes on an mbarrier in that CTA. Both
/// addresses come from `map_to_cta`. CCCL's wrapper takes integers, and the casts stall wgmma.
__device__ inline void store_remote(uint32_t target, float4 value, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(target),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
      : "memory");
}

__device__ inline void store_remote(uint32_t target, float value, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(target),
               "f"(value), "r"(barrier)
               : "memory");
}

}  // namespace fusekit::ptx
