#include "gemm/gemv_plan.h"

#include <gtest/gtest.h>

#include "gemm/families.h"
#include "gemm_problems.h"

namespace fusekit {
namespace {

/// With a dense, K-major b.
GemmProblem projection(int64_t m, int64_t k, int64_t n, DType dtype = DType::BFloat16) {
  GemmProblem problem = product(m, k, n, dtype);
  problem.b.column_stride = k;
  return problem;
}

TEST(GemvPlan, TakesFewRowsByAWeightThatTmaCannotBring) {
  EXPECT_TRUE(suits_gemv(projection(8, 2731, 1024), false));
  EXPECT_FALSE(suits_gemv(projection(9, 2731, 1024), false));
  EXPECT_TRUE(suits_gemv(projection(4, 2730, 1024), false));
  EXPECT_FALSE(suits_gemv(projection(5, 2730, 1024), false));
  EXPECT_FALSE(suits_gemv(projection(1, 2736, 1024), false));
  for (const bool tf32 : {false, true}) {
    EXPECT_EQ(suits_gemv(projection(8, 2736, 1024, DType::Float), tf32), !tf32);
    EXPECT_TRUE(suits_gemv(projection(8, 2730, 1024, DType::Float), tf32));
  }
}

TEST(GemvPlan, LeavesWhatItCannotReadOrSpread) {
  EXPECT_FALSE(suits_gemv(product(4, 1001, 1024, DType::Float, /*a_row_major=*/false), false));
  EXPECT_FALSE(suits_gemv(product(4, 1001, 1024, DType::Float, true, /*b_row_major=*/true), false));
  EXPECT_FALSE(suits_gemv(projection(1, 100001, 16), false));
  EXPECT_FALSE(suits_gemv(projection(1, 0, 16, DType::Float), false));
  EXPECT_FALSE(suits_gemv(of_family(GateGradient::kTraits, projection(1, 1001, 1024)), false));
}

TEST(GemvPlan, GivesWayWhereARowMustHaveTheSameBitsInAnyBatch) {
  GemmProblem problem = projection(1, 2731, 1024);
  problem.may_split_k = false;
  EXPECT_FALSE(suits_gemv(problem, false));
}

TEST(GemvPlan, MoreCtasThanSmsLeaveRoomForEachOther) {
  for (const EpilogueTraits* family : {&BiasActivation::kTraits, &Gate::kTraits}) {
    for (int64_t m = 1; m <= kMostGemvRows; ++m) {
      for (const int64_t n : {kGemvColumns * kH100.sm_count() + 1, 1549, 11008}) {
        const int warps = gemv_warps(of_family(*family, projection(m, 4097, n)), kH100.sm_count());
        EXPECT_LE(warps * family->products_side_by_side(), kMostGemvWarps / 2) << family->name << ' ' << m << 'x' << n;
      }
    }
  }
}

TEST(GemvPlan, EveryWarpHasWorkAndTheCtaFits) {
  for (const EpilogueTraits* family : {&BiasActivation::kTraits, &Gate::kTraits}) {
    for (int64_t m = 1; m <= kMostGemvRows; ++m) {
      for (const int64_t k : {1, 129, 257, 4097, 100001}) {
        for (const int64_t n : {1, 384, 4097, 262144}) {
          const int warps = gemv_warps(of_family(*family, projection(m, k, n)), kH100.sm_count());
          EXPECT_GE(warps, 1);
          EXPECT_LE(warps * family->products_side_by_side(), kMostGemvWarps);
          EXPECT_LT((warps - 1) * gemv_depth(m) * kWarpSize, k);
        }
      }
    }
  }
}

}  // namespace
}  // namespace fusekit
