#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Stores into the shared memory of another block of the cluster, and counts the bytes on a barrier there. Both
/// addresses are in the cluster's shared window. CCCL's wrapper takes integers, and the casts stall wgmma.
__device__ inline void store_remote(uint32_t target, float4 value, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(target),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
      : "memory");
}

}  // namespace fusekit::ptx
