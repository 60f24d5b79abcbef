// Which operands of a GEMM get a padded copy.
#include <gtest/gtest.h>

#include "gemm/padding.h"
#include "gemm_problems.h"

namespace fusekit {
namespace {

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

}  // namespace
}  // namespace fusekit
