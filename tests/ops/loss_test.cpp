// linear_cross_entropy on cases whose results are known. Case P has two classes with probabilities 1/4 and 3/4.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "fusekit/ops.h"
#include "harness/compare.h"
#include "harness/op.h"
#include "loss/chunks.h"
#include "loss/formula.h"

namespace fusekit::test {
namespace {

class Loss : public DeviceTest {
 protected:
  struct CaseP {
    at::Tensor x, weight, target;
    double tolerance;

    [[nodiscard]] at::Tensor loss(std::string_view reduction, double smoothing = 0, double z_loss = 0) const {
      return linear_cross_entropy(x, weight, target, {}, reduction, -100, smoothing, 1, {}, z_loss);
    }
    [[nodiscard]] testing::AssertionResult is(const at::Tensor& got, const std::vector<double>& want) const {
      return near(got.dim() == 2 ? got.select(1, 0) : got.flatten(), at::tensor(want).to(got.device()), tolerance);
    }
  };

  /// In fp32 as it is, and in 16 bits padded with zeros, which reaches the Hopper kernels. There, ln 3 is the sum of
  /// two weights.
  static std::vector<CaseP> case_p(const std::vector<std::int64_t>& targets) {
    std::vector<CaseP> cases;
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
      const bool padded = dtype != at::kFloat;
      const at::Tensor x = at::zeros({std::ssize(targets), padded ? 64 : 1}, on_device(dtype));
      const at::Tensor weight = at::zeros({2, x.size(1)}, x.options());
      x.slice(1, 0, 2).fill_(1);
      weight[1][0].fill_(std::log(3.0));
      if (padded) weight[1][1].fill_(std::log(3.0) - weight[1][0].item<double>());
      cases.push_back({x.requires_grad_(), weight.requires_grad_(), at::tensor(targets).to(device()),
                       padded ? 4 * unit_roundoff(dtype) : 2e-6});
    }
    return cases;
  }
};

TEST_P(Loss, WhenNothingCountsTheMeanIsNanAndTheGradientsAreZero) {
  for (const CaseP& p : case_p({-100, -100})) {
    EXPECT_TRUE(near(p.loss("sum"), 0));
    const at::Tensor mean = p.loss("mean");
    EXPECT_TRUE(near(mean, NAN));
    mean.backward();
    EXPECT_TRUE(near(p.x.grad(), 0));
    EXPECT_TRUE(near(p.weight.grad(), 0));
  }
}

TEST_P(Loss, EachTokenHasItsOwnGradient) {
  for (const CaseP& p : case_p({-100, 0, 1})) {
    const at::Tensor losses = p.loss("none");
    losses.backward(at::tensor({0.0F, 2.0F, 4.0F}).to(device()));
    EXPECT_TRUE(p.is(losses, {0, 1.386294, 0.287682}));
    EXPECT_TRUE(p.is(p.x.grad(), {0, 1.647918, -1.098612}));
    EXPECT_TRUE(p.is(p.weight.grad(), {-0.5, 0.5}));
  }
}

TEST_P(Loss, IgnoredTokensAreNotSmoothed) {
  for (const CaseP& p : case_p({1, -100})) {
    const at::Tensor loss = p.loss("mean", 0.2);
    loss.backward();
    EXPECT_TRUE(p.is(loss, {0.397543}));
    EXPECT_TRUE(p.is(p.weight.grad(), {0.15, -0.15}));
  }
}

TEST_P(Loss, IgnoredTokensHaveNoZLoss) {
  for (const CaseP& p : case_p({1, -100})) {
    const at::Tensor loss = p.loss("mean", 0, 0.1);
    loss.backward();
    EXPECT_TRUE(p.is(loss, {0.479863}));
    EXPECT_TRUE(p.is(p.weight.grad(), {0.319315, -0.042056}));
  }
}

TEST_P(Loss, TheWeightsGradientIsSummedInFp32) {
  for (const std::int64_t width : {1, 64}) {
    const at::Tensor x = at::zeros({65537, width}, on_device(at::kBFloat16));
    x.select(1, 0).fill_(0x1p-6)[0].fill_(65536);
    const at::Tensor weight = at::zeros({2, width}, x.options()).requires_grad_();
    linear_cross_entropy(x, weight, at::zeros({x.size(0)}, on_device(at::kLong)), {}, "sum").backward();
    EXPECT_TRUE(near(weight.grad().select(1, 0), at::tensor({-33280.0, 33280.0}).to(device())));
  }
}

// Without the loss scale, every gradient here is below fp16's smallest number.
TEST_P(Loss, ALossScaleMeetsNoUnderflow) {
  const at::Tensor x = at::randn({4096, 16}, on_device(at::kHalf)).mul(0x1p-18).requires_grad_();
  const at::Tensor weight = at::randn({256, 16}, on_device(at::kHalf)).mul(0x1p-14).requires_grad_();
  const at::Tensor target = at::randint(256, {4096}, on_device(at::kLong));
  const Tensors got = torch::autograd::grad({linear_cross_entropy(x, weight, target) * 0x1p24}, {x, weight});
  const Tensors exact = {x.detach().to(at::kDouble).requires_grad_(), weight.detach().to(at::kDouble).requires_grad_()};
  const Tensors want =
      torch::autograd::grad({at::cross_entropy_loss(at::linear(exact[0], exact[1]), target) * 0x1p24}, exact);
  for (const int i : {0, 1}) {
    EXPECT_LT((got[i] - want[i]).norm().item<double>(), 2 * unit_roundoff(at::kHalf) * want[i].norm().item<double>())
        << i;
  }
}

TEST_P(Loss, MayBeScaledInPlace) {
  for (const CaseP& p : case_p({1})) {
    p.loss("mean").div_(0.25).backward();
    EXPECT_TRUE(p.is(p.weight.grad(), {1, -1}));
  }
}

TEST_P(Loss, ATargetOutOfRangeIsAnErrorOnTheCpuAndNanOnTheGpu) {
  for (const std::int64_t wrong : {std::int64_t{2}, std::int64_t{-1}, std::int64_t{1} << 32}) {
    for (const CaseP& p : case_p({1, wrong})) {
      if (device().is_cpu()) {
        EXPECT_TRUE(refuses([&] { static_cast<void>(p.loss("none")); },
                            {"linear_cross_entropy", "target", std::to_string(wrong)}));
      } else {
        const at::Tensor losses = p.loss("none");
        losses.sum().backward();
        EXPECT_TRUE(p.is(losses, {0.287682, NAN}));
      }
    }
  }
}

// With 64 classes, column -1 of a token's logits would be the last class of the token before.
TEST_P(Loss, ANanTokenWithATargetOutOfRangeSpoilsNoOtherToken) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU refuses the target";
  for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
    const at::Tensor x = at::randn({2, 64}, on_device(dtype));
    x[1].fill_(NAN);
    const at::Tensor target = at::tensor({std::int64_t{0}, std::int64_t{-1}}).to(device());
    linear_cross_entropy(x.requires_grad_(), at::randn({64, 64}, x.options()), target, {}, "sum").backward();
    EXPECT_TRUE(x.grad()[0].isfinite().all().item<bool>()) << dtype;
  }
}

TEST_P(Loss, RefusesOptionsOutOfRange) {
  const CaseP p = case_p({1}).front();
  EXPECT_TRUE(refuses([&] { linear_cross_entropy(p.x, p.weight.slice(0, 0, 0), p.target); }, {"weight", "[0, 1]"}));
  EXPECT_TRUE(refuses([&] { static_cast<void>(p.loss("average")); }, {"reduction", "average"}));
  EXPECT_TRUE(refuses([&] { static_cast<void>(p.loss("mean", 1.5)); }, {"label_smoothing", "1.5"}));
  EXPECT_TRUE(
      refuses([&] { linear_cross_entropy(p.x, p.weight, p.target, {}, "mean", -100, 0, 1, 0.0); }, {"softcap"}));
}

FUSEKIT_TEST_DEVICES(Loss, "cpu", "cuda");

TEST(LossChunks, ScratchMemoryStaysUnderAGigabyte) {
  for (const std::int64_t width : {64, 768, 4096, 16384}) {
    for (const std::int64_t vocabulary : {2, 50257, 151936, 262144, 3000000}) {
      const ChunkPlan plan = plan_chunks(width, vocabulary, 2, 1);
      const std::int64_t row_bytes = 2 * vocabulary + vocabulary / 10 + 6 * width;
      EXPECT_LT(plan.rows * row_bytes, 950'000'000);
      EXPECT_LT(plan.most_in_one * row_bytes, 950'000'000 + 4.1 * static_cast<double>(vocabulary * width));
    }
  }
}

}  // namespace
}  // namespace fusekit::test
