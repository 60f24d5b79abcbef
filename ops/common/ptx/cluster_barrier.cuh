// An mbarrier that other CTAs of the cluster complete. These instructions need Hopper.
#pragma once

#include <cstdint>

namespace fusekit::ptx {

__device__ inline uint32_t barrier_address(const uint64_t* barrier) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(barrier));
}

/// The other CTAs may use the barrier after the next cluster-wide synchronisation.
__device__ inline void init_cluster_barrier(uint64_t* barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier_address(barrier)), "r"(arrivals) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void arrive_and_expect_bytes(uint64_t* barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_address(barrier)),
               "r"(bytes)
               : "memory");
}

/// `store_remote` releases its data at cluster scope, so the wait must acquire at that scope. CUTLASS's barriers
/// acquire at CTA scope.
__device__ inline void wait_for_remote_stores(uint64_t* barrier, uint32_t parity) {
  uint32_t done = 0;
  while (done == 0) {
    asm volatile(
        "{ .reg .pred p;\n"
        "  mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;\n"
        "  selp.b32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(barrier_address(barrier)), "r"(parity)
        : "memory");
  }
}

}  // namespace fusekit::ptx
