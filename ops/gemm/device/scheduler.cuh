// Which tiles, and which part of K, a block works on. It divides by nothing: this runs before the first load.
#pragma once

#include "gemm/device/rank.cuh"

namespace fusekit::gemm {

template <typename C>
class Scheduler {
 public:
  __device__ explicit Scheduler(const KernelParams& params)
      : rank(params.plan.choice),
        first_tile(cute::cluster_id_in_grid().x),
        first_step(rank.k * params.order.steps + min(rank.k, params.order.longer_ranks)),
        steps(params.order.steps + (rank.k < params.order.longer_ranks ? 1 : 0)),
        plan_(params.plan),
        order_(params.order) {}

  __device__ bool exists(int tile) const { return tile < order_.tiles; }
  __device__ int after(int tile) const { return tile + plan_.clusters; }

  __device__ Origin origin(int tile) const {
    int band, within, m, n;
    order_.band_tiles(band, within, tile);
    const cutlass::FastDivmod& height = band == order_.full_bands ? order_.last_height : order_.height;
    height(n, m, within);
    m += band * order_.height.divisor;
    return {min((m * plan_.choice.cluster_m + rank.m) * C::kM, plan_.last_tile_m),
            min((n * plan_.choice.cluster_n + rank.n) * C::kN, plan_.last_tile_n)};
  }

  const Rank rank;
  const int first_tile;
  const int first_step;
  const int steps;

 private:
  const GemmPlan& plan_;
  const WorkOrder& order_;
};

}  // namespace fusekit::gemm
