// The layer norms on inputs with known answers, and their module.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/modules/normalization.h>
#include <torch/serialize.h>

#include <sstream>

#include "fusekit/modules.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class LayerNorms : public DeviceTest {
 protected:
  /// Multiples of 6 that reach each kernel: part of a warp, a CTA, unaligned rows, several tiles, and shares.
  static constexpr std::array<std::int64_t, 6> kWidths = {24, 768, 774, 6144, 12294, 98304};

  /// Two rows of `width` that repeat `pattern`.
  static at::Tensor repeated(const std::vector<double>& pattern, std::int64_t width,
                             at::ScalarType dtype = at::kFloat) {
    return at::tensor(pattern).repeat({2, width / std::ssize(pattern)}).to(on_device(dtype));
  }

  static at::Tensor plain(const at::Tensor& x) { return fusekit::layer_norm(x, std::nullopt, std::nullopt); }
};

TEST_P(LayerNorms, TheVarianceSurvivesAMeanFarFromZero) {
  for (const std::int64_t width : kWidths) {
    const at::Tensor want = repeated({-0.999995, 0.999995}, width);
    EXPECT_TRUE(near(plain(repeated({29999, 30001}, width)), want, 1e-6)) << width;
    const auto [y, sum] =
        add_layer_norm(repeated({-1, 1}, width), repeated({30000}, width), std::nullopt, std::nullopt);
    EXPECT_TRUE(near(y, want, 1e-6)) << width;
  }
}

TEST_P(LayerNorms, TheGradientsSurviveAMeanFarFromZero) {
  for (const std::int64_t width : kWidths) {
    const at::Tensor incoming = at::randn({2, width}, on_device(at::kFloat));
    const auto gradients = [&](double mean) {
      const at::Tensor x = repeated({mean - 1, mean + 1}, width).requires_grad_();
      const at::Tensor weight = at::ones({width}, x.options()).requires_grad_();
      fusekit::layer_norm(x, weight, std::nullopt).backward(incoming);
      return at::cat({x.grad().flatten(), weight.grad()});
    };
    EXPECT_TRUE(near(gradients(30000), gradients(0), 1e-5)) << width;
  }
}

// The exact sums differ by a quarter at most, and round to 256 or 258.
TEST_P(LayerNorms, ANearlyConstantSumHasTheGradientsOfTheRoundedSum) {
  for (const std::int64_t width : kWidths) {
    for (const std::vector<double>& pattern : {std::vector{0.5, 0.5, 0.5}, {0.5, 0.25, 0.5}, {0.875, 1.125, 0.875}}) {
      const at::Tensor x = repeated(pattern, width, at::kBFloat16).requires_grad_();
      const at::Tensor weight = at::ones({width}, on_device(at::kFloat)).requires_grad_();
      const at::Tensor incoming = at::randn_like(x);
      const auto [y, sum] = add_layer_norm(x, at::full_like(x, 256), weight, std::nullopt);
      y.backward(incoming);

      const at::Tensor rounded = sum.detach().to(at::kDouble).requires_grad_();
      const at::Tensor normalized = at::layer_norm(rounded, {width});
      normalized.backward(incoming);
      const auto largest = rounded.grad().abs().max().item<double>();
      EXPECT_TRUE(near(x.grad(), rounded.grad(), largest / 256)) << width;
      EXPECT_TRUE(near(weight.grad(), (normalized * incoming).sum(0), 1e-3)) << width;
    }
  }
}

TEST_P(LayerNorms, LanesPastTheRowsEndAreNotInTheVariance) {
  for (const std::int64_t width : kWidths) {
    EXPECT_TRUE(near(plain(repeated({9, 10, 11}, width)), repeated({-1.224736, 0, 1.224736}, width), 2e-6)) << width;
  }
}

TEST_P(LayerNorms, AConstantRowGivesExactlyTheBias) {
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    for (const std::int64_t width : kWidths) {
      const at::Tensor bias = at::randn({width}, on_device(dtype));
      EXPECT_TRUE(near(fusekit::layer_norm(repeated({60000.1}, width, dtype), bias, bias), bias)) << width;
    }
  }
}

TEST(LayerNormOnTheCpu, ABroadcastGradientDoesNotDriftInTheBias) {
  const at::Tensor bias = at::zeros({2}).requires_grad_();
  const at::Tensor y = fusekit::layer_norm(at::randn({5000, 2, 2}), std::nullopt, bias);
  y.backward(at::full({1, 2, 2}, 0.1).expand_as(y));
  EXPECT_TRUE(near(bias.grad(), 1000, 1e-3));
}

TEST_P(LayerNorms, AWeightAndABiasOfTwoDtypes) {
  for (const auto& [weight_dtype, bias_dtype] : {std::pair{at::kBFloat16, at::kFloat}, {at::kFloat, at::kBFloat16}}) {
    for (const std::int64_t rows : {1, 2}) {
      const at::Tensor x = repeated({3, 5}, 64, at::kBFloat16).narrow(0, 0, rows).requires_grad_();
      const at::Tensor weight = at::full({64}, 2, on_device(weight_dtype)).requires_grad_();
      const at::Tensor bias = at::full({64}, 0.5, on_device(bias_dtype)).requires_grad_();
      const at::Tensor y = fusekit::layer_norm(x, weight, bias, /*eps=*/0);
      y.backward(at::ones_like(y));
      EXPECT_TRUE(near(y, repeated({-1.5, 2.5}, 64)[0]));
      EXPECT_TRUE(near(weight.grad(), repeated({-1, 1}, 64)[0] * rows, 1e-6));
      EXPECT_TRUE(near(bias.grad(), static_cast<double>(rows)));
    }
  }
}

TEST_P(LayerNorms, MixedPrecisionKeepsEveryDtypeWithOrWithoutAutocast) {
  const at::DeviceType type = device().type();
  const auto restore = c10::make_scope_exit([type] { at::autocast::set_autocast_enabled(type, false); });
  for (const bool autocast : {false, true}) {
    at::autocast::set_autocast_enabled(type, autocast);
    const at::Tensor x = repeated({-0x1p-10, 0x1p-10}, 16, at::kBFloat16).requires_grad_();
    const at::Tensor residual = repeated({1}, 16).requires_grad_();
    const at::Tensor parameter = at::ones({16}, residual.options()).requires_grad_();
    const auto [y, sum] = add_layer_norm(x, residual, parameter, parameter, /*eps=*/0);
    EXPECT_EQ(y.scalar_type(), at::kBFloat16);
    EXPECT_TRUE(near(y, repeated({0, 2}, 16), 1e-6));
    EXPECT_TRUE(same_bits(sum.detach(), repeated({1 - 0x1p-10, 1 + 0x1p-10}, 16)));
    // A cast would be a node between the op's and a leaf's.
    for (const torch::autograd::Edge& edge : y.grad_fn()->next_edges()) EXPECT_EQ(edge.function->num_outputs(), 0U);
  }
}

TEST_P(LayerNorms, TheModuleStartsAsAPlainNormWithAnyOptions) {
  const at::Tensor x = at::randn({3, 5, 16}, on_device(at::kFloat));
  const auto options = [] { return LayerNormOptions(16).eps(0.5); };
  for (auto [norm, parameters] : {std::pair{LayerNorm(options()), 2U},
                                  {LayerNorm(options().bias(false)), 1U},
                                  {LayerNorm(options().elementwise_affine(false)), 0U}}) {
    norm->to(device());
    EXPECT_EQ(norm->clone()->parameters().size(), parameters);
    EXPECT_TRUE(near(norm(x), at::layer_norm(x, {16}, {}, {}, 0.5), 1e-5));
    const auto [y, sum] = norm->forward_with_residual(x, x);
    EXPECT_TRUE(near(y, at::layer_norm(2 * x, {16}, {}, {}, 0.5), 1e-5));
    EXPECT_TRUE(near(sum, 2 * x));
  }
  EXPECT_EQ(c10::str(*LayerNorm(4)), "fusekit::LayerNorm(4, eps=1e-05, elementwise_affine=true, bias=true)");
}

TEST_P(LayerNorms, TheModuleLoadsTorchsCheckpoint) {
  torch::nn::LayerNorm theirs(torch::nn::LayerNormOptions({16}));
  for (const at::Tensor& parameter : theirs->parameters()) torch::nn::init::normal_(parameter);
  std::stringstream file;
  torch::save(theirs, file);
  LayerNorm ours(16);
  torch::load(ours, file);
  ours->to(device());
  const at::Tensor x = at::randn({3, 16});
  EXPECT_TRUE(near(ours(x.to(device())), theirs(x), 1e-5));
}

FUSEKIT_TEST_DEVICES(LayerNorms, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test
