// Estimates of how long a product takes, in SM clock cycles. Only their order matters.
#pragma once

#include <algorithm>

#include "gemm/plan.h"

namespace fusekit {

/// `plan` needs its grid, but not yet its shared memory.
double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device);

/// Bounds below the estimates for one tile in any cluster, at a fraction of their cost.
class CyclesBound {
 public:
  CyclesBound() = default;
  /// `layout` is as the tile's kernel sees it.
  CyclesBound(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile, const GemmDevice& device);

  /// For any split, or none.
  [[nodiscard]] double of_all() const { return std::max(tiles_per_sm_ * main_loop_, dram_) + epilogue_; }
  [[nodiscard]] double of_split(int split) const;
  /// Whether that split would take more than two waves.
  [[nodiscard]] bool fills_device(int split) const { return tiles_per_sm_ * split > 2; }

 private:
  const Tile* tile_ = nullptr;
  double tiles_per_sm_ = 0;
  double main_loop_ = 0;
  double slowdown_ = 0;
  double dram_ = 0;
  double epilogue_ = 0;
};

}  // namespace fusekit
