// The tile scheduler: which tiles, and which part of K, a CTA works on. The scheduler runs before the first load, and
// so avoids division.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

template <typename C>
class Scheduler {
 public:
  __device__ explicit Scheduler(const KernelParams& params)
      : rank(params.plan.choice, cute::block_rank_in_cluster()),
        first_tile(cute::cluster_id_in_grid().x),
        first_k_tile(k_way() * params.order.k_tiles + min(k_way(), params.order.longer_ranks)),
        k_tiles(params.order.k_tiles + (k_way() < params.order.longer_ranks ? 1 : 0)),
        plan_(params.plan),
        order_(params.order) {}

  __device__ bool exists(int tile) const { return tile < order_.raster.tiles; }
  __device__ int after(int tile) const { return tile + plan_.clusters; }

  __device__ Origin origin(int tile) const { return order_.raster.origin(tile, rank, plan_, C::kM, C::kN); }

  const Rank rank;
  const int first_tile;
  const int first_k_tile;
  const int k_tiles;

 private:
  /// K is split within the cluster or along the grid's y dimension, never both.
  __device__ int k_way() const { return C::kCanSplit ? rank.k + blockIdx.y : 0; }

  const GemmPlan& plan_;
  const WorkOrder& order_;
};

}  // namespace fusekit::gemm
