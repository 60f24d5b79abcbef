// Estimates of how long a GEMM takes, in SM clock cycles. Only the order of the estimates matters.
#pragma once

#include <algorithm>

#include "gemm/cost_constants.h"
#include "gemm/plan.h"

namespace fusekit {

/// `plan` must come from `plan_grid` or `plan_gemm`.
double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device);

/// Lower bounds on the estimates for one tile in any cluster, at a fraction of an estimate's cost.
class CyclesBound {
 public:
  CyclesBound() = default;
  /// `layout` is as the tile's kernel sees it.
  CyclesBound(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile, const GemmDevice& device);

  /// The bound for any split of K within a cluster, or none.
  [[nodiscard]] double of_all() const { return std::max(tiles_per_sm_ * mainloop_, dram_) + epilogue_; }
  [[nodiscard]] double of_split(int split) const;
  [[nodiscard]] double of_workspace() const;
  /// Whether `split` would take more than two waves.
  [[nodiscard]] bool fills_device(int split) const { return tiles_per_sm_ * split > 2; }
  /// Whether the device has room for two slices of K at least.
  [[nodiscard]] bool leaves_room() const { return tiles_per_sm_ * 2 <= 1; }

 private:
  const CostConstants* costs_ = nullptr;
  const Tile* tile_ = nullptr;
  double tiles_per_sm_ = 0;
  double mainloop_ = 0;
  double slowdown_ = 0;
  double dram_ = 0;
  double contention_ = 0;
  double epilogue_ = 0;
};

}  // namespace fusekit
