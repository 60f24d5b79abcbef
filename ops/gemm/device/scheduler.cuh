// Which tiles, and which part of K, a block works on.
#pragma once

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
  __device__ explicit Scheduler(const GemmPlan& plan)
      : rank(blockIdx.x % plan.choice.cluster()),
        first_tile(blockIdx.x / plan.choice.cluster()),
        first_step(splits(plan) ? rank * plan.k_steps / plan.choice.split : 0),
        steps(splits(plan) ? (rank + 1) * plan.k_steps / plan.choice.split - first_step : plan.k_steps),
        plan_(plan) {}

  __device__ static bool splits(const GemmPlan& plan) { return C::kCanSplit && plan.choice.split > 1; }

  __device__ bool exists(unsigned tile) const { return tile < plan_.cluster_tiles_m * plan_.cluster_tiles_n; }
  __device__ unsigned after(unsigned tile) const { return tile + plan_.clusters; }

  /// Tiles are numbered down the columns of bands of rows. The tiles in flight then form a rough square, which needs
  /// the fewest operand bytes from memory.
  __device__ Origin origin(unsigned tile) const {
    constexpr unsigned kBandRows = 2048;
    const GemmChoice& choice = plan_.choice;
    const unsigned full_height = choice.cluster_m > 1 ? kBandRows / C::kM / 2 : kBandRows / C::kM;
    const unsigned band_tiles = full_height * plan_.cluster_tiles_n;
    const unsigned top = tile / band_tiles * full_height;
    const unsigned height = min(full_height, plan_.cluster_tiles_m - top);
    const int m = top + tile % band_tiles % height;
    const int n = tile % band_tiles / height;
    return {(choice.cluster_m > 1 ? 2 * m + rank : m) * C::kM, (choice.cluster_n > 1 ? 2 * n + rank : n) * C::kN};
  }

  const int rank;  ///< of this block in its cluster
  const unsigned first_tile;
  const int first_step;
  const int steps;

 private:
  const GemmPlan& plan_;
};

}  // namespace fusekit::gemm
