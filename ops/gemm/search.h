// Finds the kernel that the cost model expects to be fastest. Pure functions of the problems and the device.
#pragma once

#include <array>

#include "gemm/plan.h"

namespace fusekit {

/// A GEMM shorter than this would gain less from a tile that swaps than the host takes to consider such tiles.
inline constexpr double kFewestCyclesToSwap = 15000;

GemmPlan best_gemm_plan(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device);

struct HopperProblem {
  GemmProblem problem;
  GemmLayout layout;
};

/// The plans of two independent GEMMs, such as dgrad and wgrad.
struct PairPlan {
  std::array<GemmPlan, 2> plans;
  int first = 0;  ///< the GEMM to launch first
  bool side_by_side = false;
};

/// Plans the GEMMs one after the other on the whole device, or side by side on half of the device each. Side by side,
/// the GEMMs get larger tiles or fewer splits, and their prologues and epilogues overlap. Both read one operand of
/// `common_bytes`.
PairPlan best_pair_plan(const std::array<HopperProblem, 2>& problems, int64_t common_bytes, const GemmDevice& device);

/// What a GEMM can count on while another GEMM runs on the other half of `device`.
GemmDevice half_of(const GemmDevice& device, int64_t common_bytes);

}  // namespace fusekit
