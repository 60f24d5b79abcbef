// How the Hopper GEMM loads operands of each layout, and which layouts it refuses.
#include <gtest/gtest.h>

#include "gemm/families.h"
#include "gemm_plans.h"

namespace fusekit {
namespace {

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

}  // namespace
}  // namespace fusekit
