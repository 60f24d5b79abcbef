// fusekit::Linear and fusekit::RMSNorm inside the rest of torch::nn.
#include "fusekit/modules.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/serialize.h>

#include <sstream>

#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class Modules : public DeviceTest {
 protected:
  static at::Tensor input() { return at::randn({3, 5, 16}, on_device(at::kFloat)); }

  static torch::nn::Sequential network() {
    torch::nn::Sequential layers(RMSNorm(16), Linear(16, 32, Activation::Silu),
                                 Linear(torch::nn::LinearOptions(32, 8).bias(false)));
    layers->to(device());
    return layers;
  }

  template <typename From, typename To>
  static void save_and_load(const From& from, To& to) {
    std::stringstream file;
    torch::save(from, file);
    torch::load(to, file);
  }
};

TEST_P(Modules, LinearStartsAsTorchsDoesFromTheSameSeed) {
  for (const bool bias : {true, false}) {
    const auto options = torch::nn::LinearOptions(16, 24).bias(bias);
    at::manual_seed(1);
    const auto want = torch::nn::Linear(options)->named_parameters();
    at::manual_seed(1);
    const auto got = Linear(options, Activation::Gelu)->named_parameters();
    ASSERT_EQ(got.keys(), want.keys());
    for (const auto& parameter : want) EXPECT_TRUE(same_bits(got[parameter.key()], parameter.value()));
  }
}

TEST_P(Modules, MlpHasLlamasParametersAndComputesItsFormula) {
  MLP block(MLPOptions(16, 40, Activation::Silu).gated(true).bias(true));
  block->to(device());
  const std::vector<std::string> names = {"gate_proj.weight", "gate_proj.bias",   "up_proj.weight",
                                          "up_proj.bias",     "down_proj.weight", "down_proj.bias"};
  EXPECT_EQ(block->named_parameters().keys(), names);
  const at::Tensor x = input();
  const at::Tensor want = block->down_proj(at::silu(block->gate_proj(x)) * block->up_proj(x));
  EXPECT_TRUE(near(block(x), want, 1e-5));
  EXPECT_TRUE(near(block->forward_with_residual(x, x), want + x, 1e-5));
  EXPECT_TRUE(same_bits(block->clone()->as<MLP>()->forward(x), block(x)));

  MLP plain(16, 40, Activation::Gelu);
  plain->to(device());
  EXPECT_EQ(plain->parameters().size(), 2U);
  EXPECT_TRUE(near(plain(x), plain->down_proj(at::gelu(plain->up_proj(x))), 1e-5));
}

TEST_P(Modules, LinearAndTorchsLoadEachOthersCheckpoints) {
  torch::nn::Linear plain(16, 24);
  plain->to(device());
  Linear fused(16, 24, Activation::Gelu);
  save_and_load(plain, fused);
  const at::Tensor x = input();
  EXPECT_TRUE(near(fused(x), at::gelu(plain(x)), 1e-5));

  torch::nn::Linear back(16, 24);
  save_and_load(fused, back);
  EXPECT_TRUE(same_bits(back(x), plain(x)));
}

TEST_P(Modules, RmsNormStartsAsAPlainNormWithAnyOptions) {
  const at::Tensor x = input();
  const at::Tensor residual = input();
  const auto options = [] { return RMSNormOptions(16).eps(0.5); };
  for (RMSNorm norm :
       {RMSNorm(options()), RMSNorm(options().weight_offset(1.0)), RMSNorm(options().elementwise_affine(false))}) {
    norm->to(device());
    EXPECT_EQ(norm->named_parameters().contains("weight"), norm->options.elementwise_affine());
    EXPECT_TRUE(near(norm(x), at::rms_norm(x, {16}, {}, 0.5), 1e-5));
    const auto [y, sum] = norm->forward_with_residual(x, residual);
    EXPECT_TRUE(near(y, at::rms_norm(x + residual, {16}, {}, 0.5), 1e-5));
    EXPECT_TRUE(near(sum, x + residual));
  }
}

TEST_P(Modules, AnOptimiserTrainsEveryParameter) {
  at::manual_seed(2);
  torch::nn::Sequential layers = network();
  const auto before = layers->clone()->parameters();
  torch::optim::Adam optimiser(layers->parameters(), 0.02);
  const at::Tensor x = input();
  std::vector<double> losses;
  for (int step = 0; step < 60; ++step) {
    optimiser.zero_grad();
    const at::Tensor loss = at::mse_loss(layers->forward(x), x.slice(-1, 0, 8));
    loss.backward();
    optimiser.step();
    losses.push_back(loss.item<double>());
  }
  EXPECT_LT(losses.back(), losses.front() / 20);
  ASSERT_EQ(before.size(), 4U);
  for (std::size_t i = 0; i < before.size(); ++i) EXPECT_FALSE(at::equal(layers->parameters()[i], before[i])) << i;
}

TEST_P(Modules, SavedAndClonedNetworksGiveTheSameBits) {
  torch::nn::Sequential layers = network();
  torch::nn::init::normal_(layers->parameters().front());
  torch::nn::Sequential loaded = network();
  save_and_load(layers, loaded);
  const auto cloned = std::dynamic_pointer_cast<torch::nn::SequentialImpl>(layers->clone());
  const at::Tensor x = input();
  EXPECT_TRUE(same_bits(loaded->forward(x), layers->forward(x)));
  EXPECT_TRUE(same_bits(cloned->forward(x), layers->forward(x)));
}

TEST_P(Modules, FollowAChangeOfDtype) {
  torch::nn::Sequential layers = network();
  const at::Tensor x = input();
  const at::Tensor want = layers->forward(x);
  layers->to(at::kHalf);
  const at::Tensor got = layers->forward(x.to(at::kHalf));
  EXPECT_EQ(got.scalar_type(), at::kHalf);
  EXPECT_TRUE(near(got, want, 8 * unit_roundoff(at::kHalf)));
}

TEST_P(Modules, PrintTheirOptions) {
  EXPECT_EQ(c10::str(*Linear(2, 3, Activation::StarRelu)),
            "fusekit::Linear(in_features=2, out_features=3, bias=true, activation=star_relu)");
  EXPECT_EQ(c10::str(*RMSNorm(4)), "fusekit::RMSNorm(4, eps=1e-06, elementwise_affine=true, weight_offset=0)");
}

FUSEKIT_TEST_DEVICES(Modules, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test
