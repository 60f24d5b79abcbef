// Waiting on an mbarrier that other CTAs of the cluster complete.
#pragma once

#include <cstdint>
#include <cuda/ptx>

namespace fusekit::ptx {

/// `store_remote` releases its data at cluster scope, so the wait must acquire at that scope. CUTLASS's barriers
/// acquire at CTA scope.
__device__ inline void wait_for_remote_stores([[maybe_unused]] uint64_t* barrier, [[maybe_unused]] uint32_t parity) {
#if __CUDA_ARCH__ >= 900
  while (!cuda::ptx::mbarrier_try_wait_parity(cuda::ptx::sem_acquire, cuda::ptx::scope_cluster, barrier, parity)) {
  }
#endif
}

}  // namespace fusekit::ptx
