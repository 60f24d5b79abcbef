// The tile scheduler: which tiles, and which part of K, a CTA works on. The scheduler runs before the first load, and
// so avoids division.
#pragma once

#include "gemm/device/rank.cuh"

namespace fusekit::gemm {

template <typename C>
class Scheduler {
 public:
  __device__ explicit Scheduler(const KernelParams& params)
      : rank(params.plan.choice),
        first_tile(cute::cluster_id_in_grid().x),
        first_k_tile(rank.k * params.order.k_tiles + min(rank.k, params.order.longer_ranks)),
        k_tiles(params.order.k_tiles + (rank.k < params.order.longer_ranks ? 1 : 0)),
        plan_(params.plan),
        order_(params.order) {}

  __device__ bool exists(int tile) const { return tile < order_.tiles; }
  __device__ int after(int tile) const { return tile + plan_.clusters; }

  __device__ Origin origin(int tile) const {
    int group, within, m, n;
    order_.group_tiles(group, within, tile);
    const cutlass::FastDivmod& group_m = group == order_.full_groups ? order_.last_group_m : order_.group_m;
    group_m(n, m, within);
    m += group * order_.group_m.divisor;
    return {min((m * plan_.choice.cluster_m + rank.m) * C::kM, plan_.last_tile_m),
            min((n * plan_.choice.cluster_n + rank.n) * C::kN, plan_.last_tile_n)};
  }

  const Rank rank;
  const int first_tile;
  const int first_k_tile;
  const int k_tiles;

 private:
  const GemmPlan& plan_;
  const WorkOrder& order_;
};

}  // namespace fusekit::gemm
