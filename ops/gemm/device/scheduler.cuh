// Which tiles, and which part of K, a block works on. It divides by nothing: this runs before the first load.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

/// A tile's first row and column, in the kernel's orientation.
struct Origin {
  int m;
  int n;
};

template <typename C>
class Scheduler {
 public:
  __device__ explicit Scheduler(const KernelParams& params)
      : rank(cute::block_rank_in_cluster()),
        first_tile(cute::cluster_id_in_grid().x),
        first_step(params.plan.choice.split > 1 ? rank * params.order.steps + min(rank, params.order.longer_ranks) : 0),
        steps(params.order.steps + (rank < params.order.longer_ranks ? 1 : 0)),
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
    return {min((plan_.choice.cluster_m > 1 ? 2 * m + rank : m) * C::kM, plan_.last_tile_m),
            (plan_.choice.cluster_n > 1 ? 2 * n + rank : n) * C::kN};
  }

  const int rank;  ///< of this block in its cluster
  const int first_tile;
  const int first_step;
  const int steps;

 private:
  const GemmPlan& plan_;
  const WorkOrder& order_;
};

}  // namespace fusekit::gemm
