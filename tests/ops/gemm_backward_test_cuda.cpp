// The GEMM engine's backward: dgrad and wgrad as a pair, and the bias's gradient inside wgrad.
#include <ATen/ATen.h>

#include <algorithm>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "gemm/gemm_op.h"
#include "harness/check.h"
#include "harness/engine_cuda.h"
#include "harness/framed_cuda.h"
#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

using GemmBackward = DeviceTest;

TEST_P(GemmBackward, EveryChoiceSumsALinearLayersBiasGradient) {
  const auto operand = at::zeros({1096, 136}, at::device(device()).dtype(at::kHalf));
  Cases cases;
  for (const std::string& kernel : gemm_kernels(operand.t(), operand)) {
    if (kernel.ends_with("_workspace")) continue;  // their second kernel does not see the operands
    // From one tile across the weight's gradient to more tiles than can share that gradient's rows.
    for (const std::int64_t in_features : {24, 264, 1160}) {
      const std::int64_t out_features = in_features == 264 ? 136 : 72;
      const Product product{1093,  in_features, out_features, Shape{out_features}, nth_activation(cases.size() % 4),
                            false, kernel};
      cases.push_back(linear_case(product, cases.size() % 2 == 0 ? at::kHalf : at::kBFloat16));
    }
  }
  if (cases.empty()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  expect_all(cases, [](const Case& c) {
    const PathRecorder recorder;
    if (auto verdict = check(c, draw(c, device()), device()); !verdict) return verdict;
    return testing::AssertionResult(std::ranges::count(recorder.paths(), "bias_in_product") > 0) << "summed in a pass";
  });
}

TEST_P(GemmBackward, GradientsSideBySideAreRightAndRepeatTheirBits) {
  Cases cases;
  for (const at::ScalarType dtype : {at::kBFloat16, at::kFloat}) {
    for (const Product& shape : std::vector<Product>{{3001, 264, 1000}, {1801, 648, 2504}, {9000, 136, 520}}) {
      for (const Activation activation : {Activation::None, Activation::Silu}) {
        const Product product{shape.m, shape.k, shape.n, Shape{shape.n}, activation, true};
        cases.insert(cases.end(), {linear_case(product, dtype), matmul_case(product, dtype)});
      }
    }
  }
  int side_by_side = 0;
  expect_all(cases, [&](const Case& c) {
    const Sample sample = draw(c, device());
    if (auto verdict = check(c, sample, device()); !verdict) return verdict;
    const PathRecorder recorder;
    const Result first = evaluate(c, sample);
    side_by_side += static_cast<int>(std::ranges::count(recorder.paths(), "side_by_side"));
    return same_bits(c, evaluate(c, sample), first);
  });
  EXPECT_EQ(side_by_side > 0, engine_expected());
}

/// Expects exact gradients of `a @ b`, each laid out like its operand. Returns the paths that they took.
std::vector<std::string> expect_exact_gradients(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor dz = framed(a.size(0), b.size(1), 0);
  const PathRecorder recorder;
  const auto [da, db] = gemm_backward(dz, a, b, {a.stride(0) == 1, b.stride(0) == 1}, /*may_copy_b=*/true);
  EXPECT_TRUE(da.equal(dz.to(at::kFloat).mm(b.t().to(at::kFloat)).to(at::kHalf))) << a.strides() << b.strides();
  EXPECT_TRUE(db.equal(a.t().to(at::kFloat).mm(dz.to(at::kFloat)).to(at::kHalf))) << a.strides() << b.strides();
  return recorder.paths();
}

TEST_P(GemmBackward, AWgradThatFillsItsWavesPoorlyGoesToCublas) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  if (at::cuda::getCurrentDeviceProperties()->multiProcessorCount != 132) GTEST_SKIP() << "the shape is for 132 SMs";
  for (const bool row_major : {false, true}) {
    const auto paths = expect_exact_gradients(framed(8093, 1152, 0), framed(1152, 4304, 0, row_major));
    EXPECT_EQ(paths, (std::vector<std::string>{paths[0], "fallback_cublas"}));
  }
}

TEST_P(GemmBackward, TheDgradOfFewRowsReadsAnOddPitchInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  for (const bool row_major : {false, true}) {
    const at::Tensor b = framed(1094, 810, 2, row_major);
    const auto paths = expect_exact_gradients(framed(141, 1094, 0), b);
    EXPECT_EQ(std::ranges::count(paths, "cp_async"), 1);
    EXPECT_EQ(std::ranges::count(paths, "padded_copy"), 0);
    // A column-major gradient is computed transposed, and then has many rows.
    EXPECT_EQ(expect_exact_gradients(framed(141, 1094, 0, /*row_major=*/false), b)[0], "padded_copy");
  }
}

FUSEKIT_TEST_DEVICES(GemmBackward, "cuda");

}  // namespace
}  // namespace fusekit::test
