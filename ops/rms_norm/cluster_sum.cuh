// The sum over a row that the CTAs of a cluster share, in the order of row_sum.cuh.
//
// Each warp sends its chunk's sum into the shared memory of every CTA, where an mbarrier counts the bytes. No CTA
// leaves before it has received all chunks, so no CTA is gone while another still sends to it.
#pragma once

#include <cuda/ptx>

#include "common/ptx/cluster_barrier.cuh"
#include "common/ptx/store_remote.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {

/// A sum for one use, by a cluster that is the grid's whole x dimension. The sum needs Hopper's instructions.
template <int kMostThreads>
class ClusterSum {
 public:
  static constexpr int kVectors = 1;

  __device__ explicit ClusterSum(ChunkSums& scratch) : chunks_(scratch, gridDim.x * warps(), kMostThreads / kWarpSize) {
#if __CUDA_ARCH__ >= 900
    __shared__ uint64_t arrived;
    arrived_ = &arrived;
    if (threadIdx.x == 0) ptx::init_cluster_barrier(arrived_, warps());
    __syncthreads();  // for the padding of the chunks
    __cluster_barrier_arrive_relaxed();
    const unsigned receiver = threadIdx.x & (gridDim.x - 1);
    target_ = computed_now(ptx::map_to_cta(receiver, chunks_.at(blockIdx.x * warps() + threadIdx.x / kWarpSize)));
    target_barrier_ = computed_now(ptx::map_to_cta(receiver, arrived_));
    __cluster_barrier_wait();
#else
    __trap();
#endif
  }

  __device__ float operator()([[maybe_unused]] Floats<1> parts) const {
#if __CUDA_ARCH__ >= 900
    const float chunk = sum_over_warp(parts);
    if (threadIdx.x % kWarpSize < gridDim.x) ptx::store_remote(target_, chunk, target_barrier_);
    __syncwarp();
    // The warp could arrive before it sends, but racecheck orders a send only before an arrival that follows the send.
    if (threadIdx.x % kWarpSize == 0) ptx::arrive_and_expect_bytes(arrived_, gridDim.x * sizeof(float));
    __syncwarp();
    ptx::wait_for_remote_stores(arrived_, 0);
#endif
    return chunks_.total();
  }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }

  const RowChunks<kMostThreads / kWarpSize> chunks_;
  uint64_t* arrived_;
  uint32_t target_, target_barrier_;  ///< in the CTA that this lane sends to
};

template <typename RowSum>
inline constexpr bool kSpansCluster = false;

template <int kMostThreads>
inline constexpr bool kSpansCluster<ClusterSum<kMostThreads>> = true;

}  // namespace fusekit
