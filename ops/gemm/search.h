// Finds the kernel that the cost model expects to be fastest. Pure functions of the problems and the device.
#pragma once

#include <array>

#include "gemm/plan.h"

namespace fusekit {

/// A shorter product would gain less from a tile that swaps than the host takes to consider them.
inline constexpr double kFewestCyclesToSwap = 15000;

GemmPlan best_gemm_plan(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device);

struct EngineProblem {
  GemmProblem problem;
  GemmLayout layout;
};

/// For two independent products, such as a backward's.
struct PairPlan {
  std::array<GemmPlan, 2> plans;
  int first = 0;  ///< the one to launch first
  bool side_by_side = false;
};

/// One after the other on the whole device, or side by side on half of it each. Side by side, the products get larger
/// tiles or fewer splits, and their starts and ends overlap.
PairPlan best_pair_plan(const std::array<EngineProblem, 2>& works, const GemmDevice& device);

/// What a product can count on while another runs on the other half of `device`.
GemmDevice half_of(const GemmDevice& device);

}  // namespace fusekit
