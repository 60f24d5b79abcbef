// The plans that the search finds for the tests' GEMMs, and what every plan must hold to.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "gemm/search.h"
#include "gemm_problems.h"

namespace fusekit {

inline GemmPlan best(const GemmProblem& problem, const GemmDevice& device = kH100) {
  return best_gemm_plan(problem, gemm_layout(problem).value(), device);
}

inline void expect_launchable(const GemmProblem& problem, const GemmPlan& plan) {
  SCOPED_TRACE(plan.choice.name());
  const Tile& tile = plan.choice.tile();
  const GemmProblem oriented = plan.layout.swapped ? problem.transposed() : problem;
  EXPECT_GE(int64_t{plan.cluster_tiles_m} * plan.choice.cluster_m * tile.m, oriented.m());
  EXPECT_GE(int64_t{plan.cluster_tiles_n} * plan.choice.cluster_n * tile.n, oriented.n());
  EXPECT_GE(int64_t{plan.last_tile_m} + plan.a_rows, oriented.m());
  EXPECT_GE(int64_t{plan.last_tile_n} + tile.n, oriented.n());
  EXPECT_LT(plan.last_tile_m, std::max<int64_t>(oriented.m() - tile.m, 0) + tile.warp_m());
  EXPECT_TRUE(plan.choice.split == 1 || plan.last_tile_m % tile.warp_m() == 0);
  EXPECT_EQ((plan.layout.swapped ? plan.last_tile_m : plan.last_tile_n) % vector_length(problem.dtype), 0);
  // An MN-major operand's boxes must start on whole vectors.
  EXPECT_TRUE(plan.layout.a_k_major || plan.last_tile_m % vector_length(problem.dtype) == 0);
  EXPECT_TRUE(plan.layout.b_k_major || plan.last_tile_n % vector_length(problem.dtype) == 0);
  EXPECT_TRUE(plan.layout.b_k_major || tile.n % 32 == 0);
  EXPECT_TRUE(plan.a_rows == tile.m || plan.a_rows == oriented.m());
  EXPECT_GE(plan.k_tiles, plan.k_ways());
  EXPECT_TRUE(plan.slices == 1 || plan.clusters * plan.slices <= kH100.resident_clusters.at(plan.choice.cluster()));
  EXPECT_LE(plan.shared_bytes, 227 * 1024);
  EXPECT_GE(plan.epilogue_stages, std::min(2, tile.subtiles(problem.dtype)));
  EXPECT_GT(plan.clusters, 0);
  EXPECT_TRUE(plan.k_ways() == 1 || plan.clusters == plan.cluster_tiles_m * plan.cluster_tiles_n);
}

/// The two GEMMs of a linear layer's backward, with the bias's gradient.
inline std::array<HopperProblem, 2> backward(int64_t rows, int64_t in_features, int64_t out_features) {
  GemmProblem dx = product(rows, out_features, in_features, DType::Half, true, true);
  GemmProblem dw = product(out_features, rows, in_features, DType::Half, false, true);
  dx.one_launch = dw.one_launch = true;
  dw.a_row_sums = dw.out().data;
  return {{{dx, gemm_layout(dx).value()}, {dw, gemm_layout(dw).value()}}};
}

inline PairPlan best_pair(const std::array<HopperProblem, 2>& problems) {
  const GemmProblem& dx = problems[0].problem;
  return best_pair_plan(problems, dx.m() * dx.k() * size_of(dx.dtype), kH100);
}

}  // namespace fusekit
