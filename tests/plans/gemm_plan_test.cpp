// The Hopper GEMM's layouts, plans and cost model.
#include <gtest/gtest.h>

#include <future>
#include <random>
#include <set>

#include "common/arithmetic.h"
#include "gemm/cost_model.h"
#include "gemm/cublas_route.h"
#include "gemm/families.h"
#include "gemm/padding.h"
#include "gemm/search.h"
#include "gemm_problems.h"

namespace fusekit {
namespace {

GemmPlan best(const GemmProblem& problem, const GemmDevice& device = kH100) {
  return best_gemm_plan(problem, gemm_layout(problem).value(), device);
}

TEST(GemmLayout, TmaNeverStoresPastTheEndOfASingleRow) {
  for (const int64_t n : {1, 5, 8, 50257, 50264}) {
    GemmProblem problem = product(1, 64, n);
    EXPECT_TRUE(gemm_layout(problem).value().tiled_output) << n;
    problem.outputs[0].row_stride = n;
    EXPECT_EQ(gemm_layout(problem).value().tiled_output, n % 8 == 0) << n;
  }
}

TEST(GemmLayout, RefusesWhatTmaCannotAddress) {
  GemmProblem odd_pitch = product(64, 64, 64);
  odd_pitch.a.row_stride = 65;
  GemmProblem misaligned = product(64, 64, 64);
  misaligned.b.data = static_cast<char*>(misaligned.b.data) + 2;
  GemmProblem broadcast = product(64, 64, 64);
  broadcast.a.row_stride = 0;
  for (const GemmProblem& problem : {odd_pitch, misaligned, broadcast, product(64, 0, 64), product(1L << 31, 8, 8)}) {
    EXPECT_FALSE(gemm_layout(problem));
  }
}

TEST(GemmLayout, OneLaunchLoadsABOfAnyAlignmentByCpAsync) {
  for (const int offset : {0, 2, 4, 8}) {
    GemmProblem problem = product(64, 64, 64);
    problem.one_launch = true;
    problem.b.data = static_cast<char*>(problem.b.data) + offset;
    EXPECT_EQ(gemm_layout(problem).value().b_by_cp_async, offset != 0) << offset;
  }
}

TEST(GemmLayout, OneLaunchLoadsBothOperandsByCpAsyncIfTmaRefusesA) {
  for (const EpilogueTraits* family : {&BiasActivation::kTraits, &Gate::kTraits}) {
    for (const int64_t pitch : {1001, 1002}) {
      GemmProblem problem = of_family(*family, product(kFewRows + 1, 1000, 512));
      problem.a.row_stride = pitch;
      EXPECT_FALSE(gemm_layout(problem));
      problem.one_launch = true;
      const GemmPlan plan = best(problem);
      EXPECT_TRUE(plan.layout.a_by_cp_async && plan.layout.b_by_cp_async) << family->name;
      EXPECT_EQ(plan.layout.realigned, pitch % 2 == 1);
      EXPECT_FALSE(plan.choice.multicasts());
    }
  }
}

TEST(GemmLayout, FewRowsTakeCpAsyncRatherThanCublas) {
  const auto has_layout = [](int64_t m, int64_t k) {
    GemmProblem problem = product(m, k, 7107);
    problem.a.row_stride = problem.b.column_stride = k;
    problem.outputs[0].row_stride = problem.n();
    return gemm_layout(problem).has_value();
  };
  for (const int64_t m : {int64_t{1}, int64_t{9}, kFewRows}) EXPECT_TRUE(has_layout(m, 4214)) << m;
  EXPECT_FALSE(has_layout(kFewRows + 1, 4214));
  EXPECT_FALSE(has_layout(9, kShortK - 2));
  EXPECT_TRUE(has_layout(5, 4213));
  EXPECT_FALSE(has_layout(4, 4213));
}

TEST(GemmLayout, BothWeightsOfAGateComeByCpAsyncIfTmaRefusesOne) {
  GemmProblem problem = of_family(Gate::kTraits, product(300, 1000, 512));
  problem.second_b.column_stride = 1001;
  problem.one_launch = true;
  const GemmLayout layout = gemm_layout(problem).value();
  EXPECT_TRUE(layout.b_by_cp_async && layout.realigned && layout.a_by_cp_async);
}

// Only the kernels that load both operands can realign.
TEST(GemmLayout, BAloneComesByCpAsyncOnlyInWholeWords) {
  for (const auto& [k, pitch] : {std::pair{1000, 1002}, {1000, 1001}, {1001, 1002}}) {
    GemmProblem problem = product(64, k, 512);
    problem.b.column_stride = pitch;
    problem.one_launch = true;
    EXPECT_EQ(gemm_layout(problem).value().a_by_cp_async, (k | pitch) % 2 == 1) << k << ' ' << pitch;
  }
}

TEST(GemmLayout, Tf32FeedsTheOperandThatIsNotKMajorThroughRegisters) {
  const auto layout = [](bool a_row_major, bool b_row_major) {
    return gemm_layout(product(64, 64, 64, DType::Float, a_row_major, b_row_major));
  };
  EXPECT_EQ(layout(true, false).value().mma_mode, MmaMode::SS);
  EXPECT_EQ(layout(true, true).value().mma_mode, MmaMode::RS);
  EXPECT_TRUE(layout(true, true).value().swapped);
  EXPECT_FALSE(layout(false, false).value().swapped);
  EXPECT_FALSE(layout(false, true));
}

TEST(GemmPadding, CopiesOnlyWhatTmaRefusesAndOnlyWhereItIsReused) {
  const auto unpadded = [](int64_t m, int64_t k, int64_t n) {
    GemmProblem problem = product(m, k, n);
    problem.a.row_stride = problem.b.column_stride = k;
    return problem;
  };
  EXPECT_EQ(padded_elements(unpadded(512, 2728, 1024)), 0);
  EXPECT_EQ(padded_elements(unpadded(512, 2730, 1024)), (512 + 1024) * 2730);
  EXPECT_TRUE(padding_pays(unpadded(512, 2730, 1024)));
  EXPECT_FALSE(padding_pays(unpadded(2, 2730, 8192)));
  const GemmLayout padded = gemm_layout(with_padded_operands(unpadded(512, 2731, 1024))).value();
  EXPECT_TRUE(padded.a_k_major && padded.b_k_major);
}

TEST(GemmPadding, FewRowsReadAWeightInPlace) {
  const auto unpadded = [](int64_t m, int64_t k, DType dtype = DType::Half) {
    GemmProblem problem = product(m, k, 1024, dtype);
    problem.b.column_stride = k;
    return problem;
  };
  EXPECT_TRUE(reads_b_in_place(unpadded(256, 2730)));
  EXPECT_TRUE(reads_b_in_place(unpadded(128, 20001)));
  for (const GemmProblem& other : {unpadded(257, 2730), unpadded(129, 20001), unpadded(128, 2731), unpadded(256, 2728),
                                   unpadded(256, 2730, DType::Float)}) {
    EXPECT_FALSE(reads_b_in_place(other)) << other.m() << ' ' << other.k();
  }
  GemmProblem odd_output = unpadded(53, 2730);
  odd_output.outputs[0].row_stride = 1025;
  EXPECT_TRUE(reads_b_in_place(odd_output));
  const GemmProblem problem = unpadded(256, 2730);
  for (const GemmChoice& choice : all_gemm_choices()) {
    const auto plan = plan_gemm(problem, gemm_layout(problem).value(), choice, kH100);
    if (!plan) continue;
    EXPECT_EQ(plan->layout.a_by_cp_async, choice.tile().swaps) << choice.name();
    EXPECT_NE(plan->layout.b_by_cp_async, choice.tile().swaps) << choice.name();
    EXPECT_EQ(choice.tile().swaps ? choice.cluster_n : choice.cluster_m, 1) << choice.name();
  }
}

TEST(GemmPadding, FewRowsOfWholeWordsAreNotCopiedBesideSuchAWeight) {
  const auto reads_both = [](int64_t m, int64_t k, int64_t n) {
    GemmProblem problem = product(m, k, n, DType::Half, true, true);
    problem.a.row_stride = k;
    problem.b.row_stride = problem.outputs[0].row_stride = n;
    return reads_both_in_place(problem);
  };
  EXPECT_TRUE(reads_both(90, 4314, 2722));
  EXPECT_TRUE(reads_both(kFewRows, 348, 812));
  EXPECT_FALSE(reads_both(kFewRows + 1, 4314, 2722));
  EXPECT_FALSE(reads_both(90, 4313, 2722));
  EXPECT_FALSE(reads_both(90, 4314, 2720));
}

TEST(GemmPadding, LeavesAShortProductWithAnOddOutputToCublas) {
  const auto row_major = [](int64_t m, int64_t k, int64_t n) {
    GemmProblem problem = product(m, k, n);
    problem.b.row_stride = n;
    problem.b.column_stride = 1;
    return problem;
  };
  EXPECT_FALSE(padding_pays(row_major(1024, 8, 2730)));
  EXPECT_TRUE(padding_pays(row_major(1024, 512, 2730)));
}

TEST(GemmPlan, LeavesOnlyPlainRaggedProductsWithALongKToCublas) {
  const auto goes_to_cublas = [](const GemmProblem& problem) { return suits_cublas(problem, best(problem)); };
  const GemmProblem ragged = product(503, 9472, 6400);
  EXPECT_TRUE(goes_to_cublas(ragged));
  const GemmProblem narrow = product(2353, 16384, 640);
  EXPECT_GT(best(narrow).choice.split, 1);
  EXPECT_FALSE(goes_to_cublas(narrow));
  for (const GemmProblem& other :
       {product(503, 2048, 6400), product(512, 9472, 6400), product(64, 9472, 64000), product(503, 9472, 640),
        product(503, 9471, 6400), product(503, 9472, 6401), product(503, 9472, 6400, DType::Float)}) {
    EXPECT_FALSE(goes_to_cublas(other)) << other.m() << ' ' << other.k() << ' ' << other.n();
  }
  GemmProblem activated = ragged;
  activated.activation = Activation::Relu;
  GemmProblem added = ragged;
  added.inputs[1] = input_like(ragged.out());
  GemmProblem unsplit = ragged;
  unsplit.may_split_k = false;
  GemmProblem unaligned = product(200, 9472, 64000);
  EXPECT_TRUE(goes_to_cublas(unaligned));
  unaligned.b.column_stride += 2;
  for (const GemmProblem& other : {activated, added, unsplit, unaligned}) EXPECT_FALSE(goes_to_cublas(other));

  const auto with_bias = [](GemmProblem problem, std::ptrdiff_t offset = 0, int64_t stride = 1) {
    problem.inputs[0] = {static_cast<char*>(problem.a.data) + offset, problem.m(), problem.n(), 0, stride};
    return problem;
  };
  EXPECT_TRUE(goes_to_cublas(with_bias(ragged)));
  EXPECT_FALSE(goes_to_cublas(with_bias(ragged, /*offset=*/2)));
  EXPECT_FALSE(goes_to_cublas(with_bias(ragged, /*offset=*/0, /*stride=*/2)));
  const GemmProblem small = product(700, 4096, 1024);
  EXPECT_TRUE(goes_to_cublas(small));
  EXPECT_FALSE(goes_to_cublas(with_bias(small)));
}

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

void expect_launchable(const GemmProblem& problem, const GemmPlan& plan) {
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
  EXPECT_TRUE(plan.a_rows == tile.m || plan.a_rows == oriented.m());
  EXPECT_GE(plan.k_tiles, plan.k_ways());
  EXPECT_TRUE(plan.slices == 1 || plan.clusters * plan.slices <= kH100.resident_clusters.at(plan.choice.cluster()));
  EXPECT_LE(plan.shared_bytes, 227 * 1024);
  EXPECT_GE(plan.epilogue_stages, std::min(2, tile.subtiles(problem.dtype)));
  EXPECT_GT(plan.clusters, 0);
  EXPECT_TRUE(plan.k_ways() == 1 || plan.clusters == plan.cluster_tiles_m * plan.cluster_tiles_n);
}

TEST(GemmPlan, EveryPlanOfRandomProductsCanBeLaunched) {
  std::seed_seq seed{7};
  std::mt19937 random(seed);
  const auto size = [&] { return 1 + static_cast<int64_t>(random() % (2U << random() % 15)); };
  for (int round = 0; round < 500; ++round) {
    GemmProblem problem =
        product(size(), size(), size(), round % 3 == 0 ? DType::Float : DType::Half, true, round % 2 == 0);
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

/// The two GEMMs of a linear layer's backward, with the bias's gradient.
std::array<HopperProblem, 2> backward(int64_t rows, int64_t in_features, int64_t out_features) {
  GemmProblem dx = product(rows, out_features, in_features, DType::Half, true, true);
  GemmProblem dw = product(out_features, rows, in_features, DType::Half, false, true);
  dx.one_launch = dw.one_launch = true;
  dw.a_row_sums = dw.out().data;
  return {{{dx, gemm_layout(dx).value()}, {dw, gemm_layout(dw).value()}}};
}

PairPlan best_pair(const std::array<HopperProblem, 2>& problems) {
  const GemmProblem& dx = problems[0].problem;
  return best_pair_plan(problems, dx.m() * dx.k() * size_of(dx.dtype), kH100);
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

TEST(GemmPair, CublasGetsOnlyAPlainLongWgradThatFillsItsWavesPoorly) {
  const auto goes_to_cublas = [](int64_t rows, int64_t in_features, int64_t out_features, bool with_bias = false) {
    auto problems = backward(rows, in_features, out_features);
    if (!with_bias) problems[1].problem.a_row_sums = nullptr;
    return second_suits_cublas(problems[1].problem, best_pair(problems), kH100);
  };
  EXPECT_TRUE(goes_to_cublas(28480, 1152, 4304));
  EXPECT_TRUE(goes_to_cublas(28483, 1152, 4304));  // K is not contiguous, and so needs no alignment
  EXPECT_FALSE(goes_to_cublas(28480, 1152, 4304, /*with_bias=*/true));
  EXPECT_FALSE(goes_to_cublas(28480, 1152, 4303));
  EXPECT_FALSE(goes_to_cublas(2048, 1152, 4304));
  EXPECT_FALSE(goes_to_cublas(28480, 4096, 4096));  // full waves
  EXPECT_FALSE(goes_to_cublas(8192, 1024, 1024));   // side by side
}

TEST(GemmCostModel, TheSearchComesCloseToTryingEveryChoice) {
  std::seed_seq seed{8};
  std::mt19937 random(seed);
  const auto size = [&] { return 1 + static_cast<int64_t>(random() % (2U << random() % 15)); };
  for (int round = 0; round < 2000; ++round) {
    GemmProblem problem =
        product(size(), size(), size(), round % 3 == 0 ? DType::Float : DType::Half, true, round % 2 == 0);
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

}  // namespace
}  // namespace fusekit
