// The split-K reduction: adds up a tile's accumulators when the CTAs of a cluster have split K.
//
// Each warp's part of the tile is finished by one CTA, the owner. The other CTAs send their accumulators through
// distributed shared memory into the owner's mainloop stages, which are idle by then. The owner adds them to its own in
// the order of the ranks. The owner depends on the rows alone, so tiles that overlap add up a row in the same order.
#pragma once

#include "common/ptx/cluster_barrier.cuh"
#include "common/ptx/store_remote.cuh"
#include "gemm/device/row_sums.cuh"
#include "gemm/device/scheduler.cuh"

namespace fusekit::gemm {

template <typename C>
class SplitK {
 public:
  /// `warp` counts the warps that share the CTA's one tile.
  __device__ SplitK(SharedMemory<C>& shared, const GemmChoice& choice, const Scheduler<C>& scheduler, int warp)
      : ctas_(C::kCanSplit ? choice.split : 1),
        rank_(scheduler.rank.k),
        owner_(ctas_ > 1 ? (scheduler.origin(scheduler.first_tile).m / C::kTile.warp_m() + warp) % ctas_ : rank_),
        owner_in_cluster_(owner_ * choice.multicast_size() + scheduler.rank.in_multicast_group),
        reduction_buffer_(reinterpret_cast<float4*>(shared.stage(0)) +
                          (ctas_ > 1 ? warp / ctas_ * (ctas_ - 1) : 0) * kWarpVectors + threadIdx.x % kWarpSize),
        arrived_(shared.reduction_full[warp]) {
    if (ctas_ > 1 && cute::elect_one_sync()) {
      arrived_.init(1);
      cutlass::arch::fence_barrier_init();
    }
    __syncwarp();
  }

  __device__ bool owns() const { return rank_ == owner_; }

  /// All consumers of the cluster call. Afterwards the owner has the totals.
  __device__ void reduce(typename C::Accumulators& acc, RowSums<C>& row_sums) const {
    if (ctas_ == 1) return;
    cute::cluster_arrive_relaxed();  // every CTA's stages are idle
    cute::cluster_wait();
    owns() ? receive(acc, row_sums) : send(acc, row_sums);
  }

 private:
  static constexpr int kVectors = C::kAccumulators / 4;
  static constexpr int kWarpVectors = (kVectors + 1) * kWarpSize;  ///< with room for A's row sums

  __device__ uint32_t at_owner(const void* own) const { return ptx::map_to_cta(owner_in_cluster_, own); }

  /// Calls `body` with the number and the first value of each of a thread's vectors.
  template <typename Body>
  __device__ static void for_each_vector(typename C::Accumulators& acc, RowSums<C>& row_sums, Body&& body) {
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) body(vector, &acc[4 * vector]);
    if (row_sums.any()) body(kVectors, row_sums.values.data());
  }

  __device__ void send(typename C::Accumulators& acc, RowSums<C>& row_sums) const {
    const uint32_t target = at_owner(reduction_buffer_ + (rank_ < owner_ ? rank_ : rank_ - 1) * kWarpVectors);
    for_each_vector(acc, row_sums, [&](int vector, const float* values) {
      ptx::store_remote(target + vector * kWarpSize * sizeof(float4), {values[0], values[1], values[2], values[3]},
                        at_owner(&arrived_));
    });
  }

  __device__ void receive(typename C::Accumulators& acc, RowSums<C>& row_sums) const {
    const int vectors = (ctas_ - 1) * (kVectors + (row_sums.any() ? 1 : 0));
    if (cute::elect_one_sync()) arrived_.arrive_and_expect_tx(vectors * kWarpSize * sizeof(float4));
    __syncwarp();
    ptx::wait_for_remote_stores(reinterpret_cast<uint64_t*>(&arrived_), 0);
#pragma unroll 1
    for (int sender = 0; sender < ctas_ - 1; ++sender) {
      for_each_vector(acc, row_sums, [&](int vector, float* values) {
        const float4 part = reduction_buffer_[sender * kWarpVectors + vector * kWarpSize];
        values[0] += part.x;
        values[1] += part.y;
        values[2] += part.z;
        values[3] += part.w;
      });
    }
  }

  const int ctas_;
  const int rank_;  ///< along K, as is `owner_`
  const int owner_;
  const int owner_in_cluster_;
  float4* const reduction_buffer_;
  Barrier& arrived_;
};

}  // namespace fusekit::gemm
