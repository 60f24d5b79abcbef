// The kernels that the cost model and the search choose, for one GEMM and for a pair.
#include <gtest/gtest.h>

#include <future>
#include <random>

#include "gemm/cost_model.h"
#include "gemm/families.h"
#include "gemm_plans.h"

namespace fusekit {
namespace {

TEST(GemmCostModel, TheSearchComesCloseToTryingEveryChoice) {
  std::seed_seq seed{8};
  std::mt19937 random(seed);
  for (int round = 0; round < 2800; ++round) {
    GemmProblem problem = random_product(random, round);
    problem.alone = round % 5 < 2;
    const double found = estimate_cycles(problem, best(problem), kH100);
    for (const GemmChoice& choice : all_gemm_choices()) {
      const auto plan = plan_gemm(problem, gemm_layout(problem).value(), choice, kH100);
      if (!plan) continue;
      const double cost = estimate_cycles(problem, *plan, kH100);
      const CyclesBound bound(problem, plan->layout, choice.tile(), kH100);
      ASSERT_LE(choice.workspace ? bound.of_workspace() : std::max(bound.of_all(), bound.of_split(choice.split)),
                1.03 * cost)
          << choice.name();
      if (choice.tile().swaps && found < kFewestCyclesToSwap) continue;
      ASSERT_LE(found, 1.05 * cost) << choice.name() << ' ' << problem.m() << ' ' << problem.k() << ' ' << problem.n();
    }
  }
}

// The search remembers its results, and a fresh thread has none.
TEST(GemmCostModel, AChoiceDoesNotDependOnEarlierCalls) {
  std::vector<GemmProblem> problems;
  for (const auto& [m, n] : {std::pair{8, 256}, {8, 4608}, {305, 256}, {1801, 256}}) {
    for (int variant = 0; variant < 11; ++variant) {
      GemmProblem problem =
          product(m, 8192, n, variant == 1 ? DType::Float : DType::Half, true, variant == 2 || variant >= 9);
      if (variant == 3) problem.inputs[1] = input_like(problem.out());
      if (variant == 4) problem.inputs[1] = problem.out();
      if (variant == 5) problem.activation = Activation::Gelu;
      if (variant == 6) problem.inputs[0] = {problem.b.data, m, problem.n(), 0, 1};
      problem.may_split_k = variant != 7;
      problem.one_launch = variant == 8;
      problem.alone = variant == 10;
      problems.push_back(problem);
    }
  }
  for (const GemmProblem& problem : problems) {
    for (const GemmDevice& device :
         {kH100, half_of(kH100, 0), half_of(kH100, problem.m() * problem.k() * 2), kH100.without(8)}) {
      const auto choose = [&] { return best(problem, device).choice.name(); };
      EXPECT_EQ(choose(), std::async(std::launch::async, choose).get());
    }
  }
}

TEST(GemmCostModel, SplitsLongThinProductsAndNotLargeOnes) {
  EXPECT_GT(best(product(128, 30000, 256)).k_ways(), 1);
  const GemmChoice large = best(product(6000, 5000, 7000)).choice;
  EXPECT_EQ(large.split, 1);
  EXPECT_GE(large.tile().m * large.tile().n, 128 * 128);
}

TEST(GemmCostModel, DecodingSplitsKOnlyForANarrowWeight) {
  const auto splits = [](int64_t k, int64_t n) {
    GemmProblem problem = product(16, k, n, DType::Half, true, true);
    problem.alone = true;
    return best(problem).k_ways() > 1;
  };
  EXPECT_TRUE(splits(8192, 1024));
  for (const int64_t n : {4304, 4352, 8832, 9344}) EXPECT_FALSE(splits(3584, n)) << n;
}

TEST(GemmCostModel, SwapsTheOperandsToFitRaggedRows) {
  const GemmPlan ragged = best(product(196, 8192, 16896));
  EXPECT_TRUE(ragged.layout.swapped);
  EXPECT_EQ(ragged.choice.tile().n, 200);
  EXPECT_FALSE(best(product(256, 8192, 16896)).layout.swapped);
  EXPECT_EQ(best(product(196, 8192, 16896, DType::Half, false)).choice.tile().n % 32, 0);  // a is not K-major
}

TEST(GemmCostModel, AWeightsGradientFillsTheDeviceEitherWayRound) {
  for (const auto& [m, n] : {std::pair{512, 5120}, {5120, 512}}) {
    const GemmPlan plan = best(product(m, 16384, n, DType::Half, false, true));
    EXPECT_EQ(plan.clusters * plan.choice.cluster(), 128) << plan.choice.name();
    EXPECT_EQ(plan.choice.tile().n, 160) << plan.choice.name();
  }
}

TEST(GemmCostModel, OneWaveOfTilesKeepsBothWarpgroupsBusy) {
  for (const auto& [m, k, n] : {std::array{3070, 960, 768}, {2443, 3072, 960}, {167, 1152, 8704}}) {
    EXPECT_EQ(best(product(m, k, n, DType::Half, true, true)).choice.tile().schedule, Schedule::Cooperative) << m;
  }
}

TEST(GemmCostModel, AGateSwapsOnlyToFitRaggedRows) {
  const auto swaps = [](int64_t rows) {
    return best(of_family(Gate::kTraits, product(rows, 4096, 14336))).layout.swapped;
  };
  for (const int64_t rows : {257, 300, 400, 530}) EXPECT_TRUE(swaps(rows)) << rows;
  for (const int64_t rows : {1, 64, 256, 384, 512, 4096}) EXPECT_FALSE(swaps(rows)) << rows;
}

TEST(GemmCostModel, MulticastsBothOperandsWhoseLinesStraddleCacheLines) {
  const GemmChoice straddling = best(product(560, 4304, 1280)).choice;
  EXPECT_GT(straddling.cluster_m, 1);
  EXPECT_GT(straddling.cluster_n, 1);
}

TEST(GemmCostModel, SwapsOnlyWhereTmaCanAddressTheEpilogue) {
  GemmProblem odd_output = product(196, 8192, 16896);
  GemmProblem odd_addend = odd_output;
  odd_addend.inputs[1] = input_like(odd_addend.out());
  ++odd_output.outputs[0].row_stride;
  ++odd_addend.inputs[1].row_stride;
  EXPECT_FALSE(best(odd_output).layout.swapped);
  EXPECT_FALSE(best(odd_addend).layout.swapped);
}

TEST(GemmCostModel, FewerSmsGetLargerTiles) {
  constexpr GemmDevice kSlice{{0, 16, 8, 5, 4, 3, 2, 2, 2}};
  const auto area = [](const GemmPlan& plan) { return plan.choice.tile().m * plan.choice.tile().n; };
  EXPECT_GT(area(best(product(700, 900, 700), kSlice)), area(best(product(700, 900, 700))));
}

TEST(GemmPair, ProductsSideBySideFitTheDeviceTogether) {
  std::seed_seq seed{9};
  std::mt19937 random(seed);
  const auto size = [&] { return 8 * (1 + static_cast<int64_t>(random() % (2U << random() % 11))); };
  int side_by_side = 0;
  for (int round = 0; round < 500; ++round) {
    const auto problems = backward(size(), size(), size());
    const PairPlan pair = best_pair(problems);
    for (int i = 0; i < 2; ++i) expect_launchable(problems.at(i).problem, pair.plans.at(i));
    EXPECT_EQ(pair.plans.at(pair.first).slices, 1);
    if (!pair.side_by_side) continue;
    ++side_by_side;
    const GemmPlan& first = pair.plans.at(pair.first);
    const GemmPlan& second = pair.plans.at(1 - pair.first);
    EXPECT_LE(first.clusters * first.choice.cluster() + second.clusters * second.choice.cluster(), kH100.sm_count());
    EXPECT_LE(second.choice.cluster(), 2);
    EXPECT_EQ(first.choice.cluster() % second.choice.cluster(), 0);
  }
  EXPECT_GT(side_by_side, 0);
  EXPECT_LT(side_by_side, 500);
}

TEST(GemmPair, ProductsThatOnlyStreamALargeWeightRunInTurn) {
  EXPECT_FALSE(best_pair(backward(101, 8192, 8192)).side_by_side);
  EXPECT_TRUE(best_pair(backward(4096, 256, 1024)).side_by_side);
}

}  // namespace
}  // namespace fusekit
