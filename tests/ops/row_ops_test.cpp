// The norms and k_update on inputs with known answers, each standing for a fault that kernel libraries have shipped.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include "fusekit/ops.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

using RowOps = DeviceTest;

TEST_P(RowOps, KUpdateAtAWidthThatIsNoPowerOfTwo) {
  const at::Tensor k = at::full({1, 3, 768}, 2, on_device(at::kFloat)).requires_grad_();
  const at::Tensor a = at::full({1, 3, 768}, 3, on_device(at::kFloat)).requires_grad_();
  const at::Tensor ka = at::full({768}, 0.5, on_device(at::kFloat)).requires_grad_();
  const at::Tensor out = k_update(k, a, ka);
  out.sum().backward();
  EXPECT_TRUE(near(out, 4));
  EXPECT_TRUE(near(k.grad(), 2));
  EXPECT_TRUE(near(a.grad(), 1));
  EXPECT_TRUE(near(ka.grad(), 12));
}

TEST_P(RowOps, KUpdateBeyondTheGridLimit) {
  const at::Tensor twos = at::full({1, 65536, 64}, 2, on_device(at::kHalf));
  EXPECT_TRUE(near(k_update(twos, twos, twos[0][0]), 6));
}

TEST_P(RowOps, KUpdateKeepsAnIntermediateBeyondFp16) {
  const auto full = [](double value) { return at::full({64}, value, on_device(at::kHalf)); };
  EXPECT_TRUE(near(k_update(full(0x1p-10), full(1025), full(1024)), 1024));
}

TEST_P(RowOps, RmsNormReadsAColumnStride) {
  const at::Tensor x = at::arange(1, 5, on_device(at::kFloat)).view({2, 2}).t();
  const at::Tensor want = at::tensor({0.4472, 1.3416, 0.6325, 1.2649}).view({2, 2});
  EXPECT_TRUE(near(rms_norm(x, at::ones({2}, x.options())), want, 1e-4));
}

// x goes through a copy, as it has too many strides, while the residual is still overwritten where it lies.
TEST_P(RowOps, AddRmsNormInPlaceWithOneOperandCopied) {
  for (int turn = 0; turn < 50; ++turn) {
    at::Tensor x = at::randn({2, 2, 2, 2, 4096}, on_device(at::kBFloat16)).permute({3, 2, 1, 0, 4});
    at::Tensor residual = at::randn(x.sizes(), x.options());
    const auto [y, sum] = add_rms_norm(x, residual, std::nullopt);
    add_rms_norm_(x, residual, std::nullopt);
    ASSERT_TRUE(x.equal(y) && residual.equal(sum));
  }
}

TEST_P(RowOps, RmsNormOfNoRowsHasAZeroWeightGradient) {
  const at::Tensor x = at::ones({3, 0, 2520}, on_device(at::kBFloat16)).requires_grad_();
  const at::Tensor weight = at::ones({2520}, on_device(at::kBFloat16)).requires_grad_();
  const PoisonedAllocations poison(device());
  rms_norm(x, weight).sum().backward();
  EXPECT_EQ(x.grad().sizes(), x.sizes());
  EXPECT_TRUE(near(weight.grad(), 0));
}

TEST_P(RowOps, RmsNormTakesAnFp32Weight) {
  const at::Tensor weight = at::full({128}, 1.5, on_device(at::kFloat)).requires_grad_();
  const at::Tensor y = rms_norm(at::ones({2, 128}, on_device(at::kBFloat16)), weight);
  y.sum().backward();
  EXPECT_EQ(y.scalar_type(), at::kBFloat16);
  EXPECT_TRUE(near(y, 1.5));
  EXPECT_EQ(weight.grad().scalar_type(), at::kFloat);
  EXPECT_TRUE(near(weight.grad(), 2, 1e-5));
}

TEST_P(RowOps, RmsNormOfZerosAndOfValuesWhoseSquaresOverflowFp16) {
  for (const std::int64_t width : {64, 67, 2048, 70000}) {
    EXPECT_TRUE(near(rms_norm(at::zeros({2, width}, on_device(at::kHalf)), std::nullopt), 0)) << width;
    EXPECT_TRUE(near(rms_norm(at::full({2, width}, 60000, on_device(at::kHalf)), std::nullopt), 1)) << width;
  }
}

TEST_P(RowOps, AddRmsNormTakesTheSumBeforeItIsRounded) {
  for (const auto& [value, sum] : {std::pair{0.5, 1.0}, {1.0, 2.0}, {150.0, 300.0}, {40000.0, INFINITY}}) {
    for (const std::int64_t width : {64, 67, 2048, 3584, 16384, 131072, 131075}) {
      SCOPED_TRACE(c10::str("x = residual = ", value, ", width ", width));
      const at::Tensor x = at::full({2, width}, value, on_device(at::kHalf));
      const at::Tensor residual = x.clone();
      const at::Tensor weight = at::ones({width}, x.options());
      const auto [y, s] = add_rms_norm(x, residual, weight);
      EXPECT_TRUE(near(y, 1));
      EXPECT_TRUE(near(s, sum));
      add_rms_norm_(x, residual, weight);
      EXPECT_TRUE(near(x, 1));
      EXPECT_TRUE(near(residual, sum));
    }
  }
}

TEST_P(RowOps, RmsNormOfFp32TakesA16BitWeight) {
  const at::Tensor weight = at::full({128}, 1.5, on_device(at::kBFloat16)).requires_grad_();
  const at::Tensor y = rms_norm(at::ones({2, 128}, on_device(at::kFloat)), weight, /*eps=*/0);
  y.sum().backward();
  EXPECT_EQ(y.scalar_type(), at::kFloat);
  EXPECT_TRUE(near(y, 1.5));
  EXPECT_TRUE(near(weight.grad(), 2));
}

TEST_P(RowOps, AddRmsNormKeepsAnFp32ResidualWithOrWithoutAutocast) {
  const at::DeviceType type = device().type();
  const auto restore = c10::make_scope_exit([type] { at::autocast::set_autocast_enabled(type, false); });
  for (const bool autocast : {false, true}) {
    at::autocast::set_autocast_enabled(type, autocast);
    const at::Tensor x = at::full({2, 16}, 0x1p-10, on_device(at::kBFloat16));
    const auto [y, sum] = add_rms_norm(x, at::ones({2, 16}, on_device(at::kFloat)), std::nullopt);
    EXPECT_EQ(y.scalar_type(), at::kBFloat16);
    EXPECT_EQ(sum.scalar_type(), at::kFloat);
    EXPECT_TRUE(near(y, 1));
    EXPECT_TRUE(near(sum, 1.0009765625));
  }
}

TEST_P(RowOps, AddRmsNormInTrainingShowsAnOverflowOfItsResidual) {
  for (const std::int64_t width : {2, 64}) {
    for (const at::ScalarType stream : {at::kHalf, at::kFloat}) {
      const at::Tensor x = at::ones({1, width}, on_device(at::kHalf));
      x[0][0].fill_(60000);
      const at::Tensor residual = x.to(stream, /*non_blocking=*/false, /*copy=*/true).requires_grad_();
      const auto [y, sum] = add_rms_norm(x.requires_grad_(), residual, std::nullopt);
      y.sum().backward();
      if (stream == at::kFloat) {
        EXPECT_TRUE(near(y[0][0], std::sqrt(width), 1e-3));
        EXPECT_TRUE(x.grad().isfinite().all().item<bool>() && residual.grad().isfinite().all().item<bool>());
      } else {  // as in eager PyTorch
        EXPECT_TRUE(near(y[0][0], NAN) && near(y[0][1], 0) && near(sum[0][0], INFINITY));
        EXPECT_TRUE(near(x.grad(), NAN));
      }
    }
  }
}

TEST_P(RowOps, AddRmsNormPassesOnTheGradientOfTheSum) {
  const at::Tensor x = at::arange(3, 5, on_device(at::kFloat)).requires_grad_();
  const at::Tensor residual = at::zeros({2}, x.options()).requires_grad_();
  const auto [y, sum] = add_rms_norm(x, residual, at::ones({2}, x.options()));
  (0 * y + sum).sum().backward();
  EXPECT_TRUE(near(x.grad(), 1));
  EXPECT_TRUE(near(residual.grad(), 1));
}

TEST_P(RowOps, AddRmsNormsSumNeedsNoGradientForTheWeightsSake) {
  const at::Tensor x = at::ones({2, 8}, on_device(at::kFloat));
  const auto [y, sum] = add_rms_norm(x, x, at::ones({8}, x.options()).requires_grad_());
  EXPECT_TRUE(y.requires_grad());
  EXPECT_FALSE(sum.requires_grad());
}

FUSEKIT_TEST_DEVICES(RowOps, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test
