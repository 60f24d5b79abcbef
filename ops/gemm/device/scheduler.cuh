// The tile scheduler: which tiles, and which part of K, a CTA works on. The scheduler runs before the first load, and
// so avoids division, unless it has to read its extents from device memory anyway.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "common/ptx/pdl.cuh"
#include "gemm/device/config.cuh"

namespace fusekit::gemm {

/// The first row and column of the outputs that the tile at `origin` computes.
template <typename C>
__device__ Position output_corner(Origin origin) {
  const auto [row, column] = OutputTile<C>::map().position(origin.m, origin.n);
  return {row, C::kTraits.products == Products::SideBySide ? column >> 1 : column};
}

template <typename C>
class Scheduler {
 public:
  __device__ explicit Scheduler(const KernelParams& params)
      : rank(params.plan.choice, cute::block_rank_in_cluster()),
        first_tile(cute::cluster_id_in_grid().x),
        first_k_tile(k_way() * params.order.k_tiles + min(k_way(), params.order.longer_ranks)),
        k_tiles(params.order.k_tiles + (k_way() < params.order.longer_ranks ? 1 : 0)),
        plan_(params.plan),
        order_(params.order) {
    if (kLive) read_live_extents(params);
  }

  __device__ bool exists(int tile) const {
    return tile < (kLive ? live_tiles_m_ * plan_.cluster_tiles_n : order_.raster.tiles);
  }
  __device__ int after(int tile) const { return tile + plan_.clusters; }

  __device__ Origin origin(int tile) const {
    return kLive ? order_.raster.live_origin(tile, live_tiles_m_, rank, plan_, C::kM, C::kN)
                 : order_.raster.origin(tile, rank, plan_, C::kM, C::kN);
  }

  // What WorkOrder says for the K that this launch has.
  __device__ PipelineState tile_advance() const {
    return kLive ? PipelineState::after(k_tiles, plan_.stages) : order_.tile_advance;
  }
  __device__ bool staggers() const { return order_.staggers && (!kLive || can_stagger(k_tiles, plan_.stages)); }
  __device__ int input_k_tile() const { return kLive ? max(0, k_tiles - order_.input_lead) : order_.input_k_tile; }

  const Rank rank;
  const int first_tile;
  const int first_k_tile;
  int k_tiles;

 private:
  static constexpr bool kLive = C::kTraits.live_extents;

  /// K is split within the cluster or along the grid's y dimension, never both.
  __device__ int k_way() const { return C::kCanSplit ? rank.k + blockIdx.y : 0; }

  /// A GEMM with a live K does not split K. With nothing to add to its output, such a GEMM has no tiles.
  __device__ void read_live_extents(const KernelParams& params) {
    const GemmProblem& problem = params.problem;
    if (!params.overtakes) ptx::pdl_wait();
    // The shuffle tells the compiler that the extent is uniform.
    const auto read = [](const int* extent) {
      return __shfl_sync(~0U, static_cast<int>(ptx::load_relaxed(reinterpret_cast<const uint32_t*>(extent))), 0);
    };
    live_tiles_m_ = plan_.cluster_tiles_m;
    if (problem.live_m != nullptr) live_tiles_m_ = ceil_div(read(problem.live_m), C::kM * plan_.choice.cluster_m);
    if (problem.live_k != nullptr) {
      const int live_k = read(problem.live_k);
      k_tiles = max(1, ceil_div(live_k, C::kK));
      if (live_k == 0 && problem.accumulates) live_tiles_m_ = 0;
    }
  }

  const GemmPlan& plan_;
  const WorkOrder& order_;
  int live_tiles_m_ = 0;
};

}  // namespace fusekit::gemm
