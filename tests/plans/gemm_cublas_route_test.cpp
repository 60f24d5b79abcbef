// Which GEMMs are left to cuBLAS although the Hopper kernels could take them.
#include <gtest/gtest.h>

#include "gemm/cublas_route.h"
#include "gemm_plans.h"

namespace fusekit {
namespace {

bool suits(const GemmProblem& problem) { return suits_cublas(problem, best(problem)); }

GemmProblem with_bias(GemmProblem problem, std::ptrdiff_t offset = 0, int64_t stride = 1) {
  problem.inputs[0] = {static_cast<char*>(problem.a.data) + offset, problem.m(), problem.n(), 0, stride};
  return problem;
}

GemmProblem with_addend(GemmProblem problem) {
  problem.inputs[1] = input_like(problem.out());
  return problem;
}

TEST(GemmCublasRoute, LeavesOnlyPlainRaggedProductsWithALongKToCublas) {
  const GemmProblem ragged = product(503, 9472, 6400);
  EXPECT_TRUE(suits(ragged));
  EXPECT_TRUE(suits(product(503, 1536, 6400)));
  const GemmProblem narrow = product(2353, 16384, 640);
  EXPECT_GT(best(narrow).choice.split, 1);
  EXPECT_FALSE(suits(narrow));
  for (const GemmProblem& other :
       {product(503, 1528, 6400), product(512, 9472, 6400), product(64, 9472, 64000), product(700, 4096, 1024),
        product(503, 9471, 6400), product(503, 9472, 6401), product(503, 9472, 6400, DType::Float)}) {
    EXPECT_FALSE(suits(other)) << other.m() << ' ' << other.k() << ' ' << other.n();
  }
  GemmProblem activated = ragged;
  activated.activation = Activation::Relu;
  GemmProblem unsplit = ragged;
  unsplit.may_split_k = false;
  GemmProblem unaligned = product(200, 9472, 64000);
  EXPECT_TRUE(suits(unaligned));
  unaligned.b.column_stride += 2;
  for (const GemmProblem& other : {activated, unsplit, unaligned}) EXPECT_FALSE(suits(other));
}

TEST(GemmCublasRoute, CublasGetsOneAlignedInputAtMost) {
  const GemmProblem ragged = product(503, 9472, 6400);
  EXPECT_TRUE(suits(with_bias(ragged)));
  EXPECT_FALSE(suits(with_bias(ragged, /*offset=*/2)));
  EXPECT_FALSE(suits(with_bias(ragged, /*offset=*/0, /*stride=*/2)));
  EXPECT_TRUE(suits(with_addend(ragged)));
  EXPECT_FALSE(suits(with_addend(with_bias(ragged))));
  for (const auto& [row_stride, column_stride] : {std::pair{6401, 1}, {1, 504}, {1, 0}}) {
    GemmProblem strided = with_addend(ragged);
    strided.inputs[1].row_stride = row_stride;
    strided.inputs[1].column_stride = column_stride;
    EXPECT_FALSE(suits(strided)) << row_stride << ' ' << column_stride;
  }
}

TEST(GemmCublasRoute, AnAddendNeedsALongerK) {
  EXPECT_TRUE(suits(with_bias(product(503, 4088, 6400))));
  EXPECT_FALSE(suits(with_addend(product(503, 4088, 6400))));
  EXPECT_TRUE(suits(with_addend(product(503, 4096, 6400))));
}

TEST(GemmCublasRoute, CublasGetsOnlyAPlainLongWgradThatFillsItsWavesPoorly) {
  const auto goes_to_cublas = [](int64_t rows, int64_t in_features, int64_t out_features, bool sums_bias = false) {
    auto problems = backward(rows, in_features, out_features);
    if (!sums_bias) problems[1].problem.a_row_sums = nullptr;
    return second_suits_cublas(problems[1].problem, best_pair(problems), kH100);
  };
  EXPECT_TRUE(goes_to_cublas(28480, 1152, 4304));
  EXPECT_TRUE(goes_to_cublas(28483, 1152, 4304));  // K is not contiguous, and so needs no alignment
  EXPECT_FALSE(goes_to_cublas(28480, 1152, 4304, /*sums_bias=*/true));
  EXPECT_FALSE(goes_to_cublas(28480, 1152, 4303));
  EXPECT_FALSE(goes_to_cublas(2048, 1152, 4304));
  EXPECT_FALSE(goes_to_cublas(28480, 4096, 4096));  // full waves
  EXPECT_FALSE(goes_to_cublas(8192, 1024, 1024));   // side by side
}

}  // namespace
}  // namespace fusekit
