// The Hopper GEMM's plans cover their problems, and fit the device.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "common/arithmetic.h"
#include "gemm/families.h"
#include "gemm_plans.h"

namespace fusekit {
namespace {

TEST(GemmPlan, NoSplitWhereItIsForbidden) {
  GemmProblem problem = product(128, 30000, 256);
  problem.may_split_k = false;
  EXPECT_EQ(best(problem).k_ways(), 1);
  EXPECT_FALSE(problem.transposed().may_split_k);
}

TEST(GemmPlan, LeavesTheCarveOutFree) {
  for (const int carveout : {1, 8, 31, 500}) {
    for (const GemmProblem& problem : {product(4096, 4096, 4096), product(128, 30000, 1024), product(700, 900, 700)}) {
      const GemmPlan plan = best(problem, kH100.without(carveout));
      EXPECT_LE(plan.clusters * plan.choice.cluster() * plan.slices, std::max(kH100.sm_count() - carveout, 1))
          << plan.choice.name();
    }
  }
}

TEST(GemmPlan, AFamilyGetsOnlyItsOwnTiles) {
  for_each_family([](auto family) {
    for (const int64_t size : {8, 136, 1000, 7000}) {
      const GemmProblem problem = of_family(family.kTraits, product(size, 4096, 2 * size));
      EXPECT_TRUE(family.kTraits.tiles.has(best(problem).choice.tile_index)) << family.kTraits.name << ' ' << size;
    }
  });
}

TEST(GemmChoice, NamesAreDistinct) {
  std::set<std::string> names;
  for (const GemmChoice& choice : all_gemm_choices()) EXPECT_TRUE(names.insert(choice.name()).second) << choice.name();
}

TEST(GemmPlan, EveryPlanOfRandomProductsCanBeLaunched) {
  std::seed_seq seed{7};
  std::mt19937 random(seed);
  for (int round = 0; round < 700; ++round) {
    GemmProblem problem = random_product(random, round);
    if (round % 5 == 0) problem.inputs[1] = input_like(problem.out());
    expect_launchable(problem, best(problem));
    for (const GemmChoice& choice : all_gemm_choices()) {
      if (const auto plan = plan_gemm(problem, gemm_layout(problem).value(), choice, kH100))
        expect_launchable(problem, *plan);
    }
  }
}

TEST(GemmPlan, EveryFamilyHasRoomForItsEpilogue) {
  for_each_family([](auto family) {
    const EpilogueTraits& traits = family.kTraits;
    for (const auto& [rows, k] : {std::pair{16, 4096}, {1000, 4096}, {16, 4097}, {1000, 4097}}) {
      const bool realigned = k % 2 == 1;
      if (realigned && !traits.can_cp_async(DType::Half)) continue;
      GemmProblem problem = of_family(traits, product(rows, k, 1024));
      problem.a.row_stride = k;
      problem.alone = true;
      problem.one_launch = realigned;
      for (int i = 0; i < kMaxEpilogueInputs; ++i) {
        if (traits.is_matrix(i)) problem.inputs.at(i) = input_like(problem.out());
      }
      for (const GemmChoice& choice : all_gemm_choices()) {
        const auto plan = plan_gemm(problem, gemm_layout(problem).value(), choice, kH100);
        if (!plan) continue;
        const int subtiles = traits.output_tile(choice.tile()).subtiles(problem.output_dtype());
        EXPECT_GE(plan->epilogue_stages, traits.elementwise ? 1 : std::min(2, subtiles))
            << traits.name << ' ' << choice.name();
        const int lines = plan->stages * (choice.tile().m + choice.tile().n);
        EXPECT_GT(plan->shared_bytes, lines * (realigned ? 9 : 8) * kVectorBytes)
            << traits.name << ' ' << choice.name();
        EXPECT_LE(plan->shared_bytes, kSharedBytes) << traits.name << ' ' << choice.name();
      }
    }
  });
}

TEST(GemmPlan, ADecodingProductPrefetchesItsWeight) {
  for (const int64_t rows : {1, 16, 64}) {
    GemmProblem problem = of_family(Gate::kTraits, product(rows, 2048, 8192));
    problem.alone = true;
    const GemmPlan plan = best(problem);
    EXPECT_GT(plan.prefetched_k_tiles, 1) << plan.choice.name();
    EXPECT_LE(plan.prefetched_k_tiles * plan.k_ways(), plan.k_tiles) << plan.choice.name();
    problem.alone = false;
    EXPECT_EQ(best(problem).prefetched_k_tiles, 0);
  }
}

TEST(GemmPlan, EveryGroupOfRowsHasATileToSumIt) {
  for (const int64_t in_features : {8, 64, 72, 136, 520, 5000}) {
    const auto [problem, layout] = backward(1000, in_features, 264)[1];
    EXPECT_GT(best(problem).row_sum_ctas, 0);
    for (const GemmChoice& choice : all_gemm_choices()) {
      const auto plan = plan_gemm(problem, layout, choice, kH100);
      if (!plan) continue;
      EXPECT_LE(plan->row_sum_ctas, ceil_div(in_features, choice.tile().n)) << choice.name();
      EXPECT_GE(plan->row_sum_ctas, choice.tile().warpgroup_m() / 64) << choice.name();
    }
  }
}

}  // namespace
}  // namespace fusekit
