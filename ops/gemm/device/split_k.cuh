// Adds up a tile's sums when the blocks of a cluster have split K.
//
// Each warp's part of the tile is finished by one block, its owner. The other blocks send their sums into the owner's
// pipeline memory, which is idle by then, and the owner adds them to its own in the order of the ranks.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "common/ptx/store_remote.cuh"
#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

template <typename C>
class SplitK {
 public:
  /// `warp` counts the warps that share the tile.
  __device__ SplitK(SharedMemory<C>& shared, int blocks, int rank, int warp)
      : blocks_(blocks),
        rank_(rank),
        owner_(blocks > 1 ? warp % blocks : rank),
        inbox_(reinterpret_cast<float4*>(shared.stage(0)) +
               (blocks > 1 ? warp / blocks * (blocks - 1) : 0) * kWarpVectors + threadIdx.x % kWarpSize),
        arrived_(shared.sums_full[warp]) {}

  __device__ bool owns() const { return rank_ == owner_; }

  /// For all consumers of the cluster. Afterwards the owner has the total.
  __device__ void reduce(typename C::Accumulators& sums) const {
    if (!C::kCanSplit || blocks_ == 1) return;
    cute::cluster_arrive_relaxed();  // every block's stages are idle
    cute::cluster_wait();
    owns() ? receive(sums) : send(sums);
  }

 private:
  static constexpr int kVectors = C::kAccumulators / 4;
  static constexpr int kWarpVectors = kVectors * kWarpSize;

  __device__ uint32_t at_owner(const void* own) const {
    return cute::set_block_rank(cute::cast_smem_ptr_to_uint(own), owner_);
  }

  __device__ void send(const typename C::Accumulators& sums) const {
    const uint32_t target = at_owner(inbox_ + (rank_ < owner_ ? rank_ : rank_ - 1) * kWarpVectors);
#pragma unroll
    for (int i = 0; i < C::kAccumulators; i += 4) {
      ptx::store_remote(target + i * kWarpSize * sizeof(float), {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]},
                        at_owner(&arrived_));
    }
  }

  __device__ void receive(typename C::Accumulators& sums) const {
    if (cute::elect_one_sync()) arrived_.arrive_and_expect_tx((blocks_ - 1) * kWarpVectors * sizeof(float4));
    __syncwarp();
    arrived_.wait(0);
#pragma unroll 1
    for (int sender = 0; sender < blocks_ - 1; ++sender) {
#pragma unroll
      for (int vector = 0; vector < kVectors; ++vector) {
        const float4 part = inbox_[sender * kWarpVectors + vector * kWarpSize];
        sums[4 * vector] += part.x;
        sums[4 * vector + 1] += part.y;
        sums[4 * vector + 2] += part.z;
        sums[4 * vector + 3] += part.w;
      }
    }
  }

  const int blocks_;
  const int rank_;
  const int owner_;
  float4* const inbox_;
  Barrier& arrived_;
};

}  // namespace fusekit::gemm
