// What mlp promises beyond the shared suite: known values, and what its backward keeps and overwrites.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include "fusekit/ops.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class Mlp : public DeviceTest {
 protected:
  static at::Tensor random(at::IntArrayRef sizes) { return at::randn(sizes, on_device(at::kBFloat16)).div(4); }
};

TEST_P(Mlp, UsesEveryBiasAndTheNamedActivation) {
  const std::array wanted = {std::pair(Activation::Silu, 0.215445), std::pair(Activation::Gelu, 0.491901),
                             std::pair(Activation::GeluTanh, 0.492725)};
  for (const auto& [dtype, tolerance] : {std::pair(at::kFloat, 1e-6), std::pair(at::kHalf, 3e-4)}) {
    // Padded with zeros, the case reaches the Hopper kernels.
    for (const std::int64_t width : {1, 64}) {
      const auto corner = [&, dtype = dtype](at::IntArrayRef sizes, double value) {
        const at::Tensor tensor = at::zeros(sizes, on_device(dtype));
        tensor.view(-1)[0].fill_(value);
        return tensor;
      };
      const at::Tensor weight = corner({width, width}, 1);
      for (const auto& [activation, value] : wanted) {
        const at::Tensor y = mlp(corner({1, width}, -1), weight, weight, activation, weight, corner(width, 3),
                                 corner(width, -2), corner(width, 0.5));
        EXPECT_TRUE(near(y[0][0], value, tolerance)) << to_string(activation) << ", width " << width;
      }
    }
  }
}

TEST_P(Mlp, TakesTheHalvesOfOneWeightAndAnotherOutputWidth) {
  const at::Tensor x = random({70, 64});
  const at::Tensor both = random({272, 64}).requires_grad_();
  const at::Tensor down = random({40, 136});
  const Tensors apart = {both.slice(0, 0, 136).detach().clone().requires_grad_(),
                         both.slice(0, 136).detach().clone().requires_grad_()};
  const at::Tensor got = mlp(x, both.slice(0, 136), down, Activation::Silu, both.slice(0, 0, 136));
  const at::Tensor want = mlp(x, apart[1], down, Activation::Silu, apart[0]);
  EXPECT_EQ(got.sizes(), at::IntArrayRef({70, 40}));
  EXPECT_TRUE(same_bits(got, want));
  (got + want).sum().backward();
  EXPECT_TRUE(same_bits(both.grad(), at::cat({apart[0].grad(), apart[1].grad()})));
}

TEST_P(Mlp, FrozenWeightsKeepNoInput) {
  const at::Tensor up = random({136, 64});
  const at::Tensor down = random({64, 136});
  for (const bool recompute : {false, true}) {
    at::Tensor x = random({70, 64}).requires_grad_().mul(2);
    const c10::Storage memory = x.storage();
    const at::Tensor y = mlp(x, up, down, Activation::Silu, up, {}, {}, {}, {}, recompute);
    x.reset();
    EXPECT_EQ(memory.use_count() > 1, recompute);
  }
}

TEST_P(Mlp, ARetainedGraphRecomputingAndOverwritingAllGiveTheSameBits) {
  for (const bool gated : {false, true}) {
    Tensors in = {random({70, 64}), random({130, 64}), random({64, 130})};
    if (gated) in.push_back(random({130, 64}));
    for (const at::Tensor& input : in) input.requires_grad_();
    const auto run = [&](bool recompute) {
      return mlp(in[0], in[1], in[2], Activation::Gelu, gated ? in[3] : at::Tensor(), {}, {}, {}, {}, recompute);
    };
    const at::Tensor dy = random({70, 64});
    const at::Tensor y = run(false);
    const Tensors retained = torch::autograd::grad({y}, in, {dy}, /*retain_graph=*/true);
    for (const at::Tensor& output : {y, run(true)}) {
      const Tensors got = torch::autograd::grad({output}, in, {dy});
      for (std::size_t i = 0; i < in.size(); ++i) EXPECT_TRUE(same_bits(got[i], retained[i])) << gated << ' ' << i;
    }
  }
}

TEST_P(Mlp, ABackwardThatFailsAfterOverwritingCannotBeRetried) {
  const at::Tensor weight = random({64, 64}).requires_grad_();
  const at::Tensor y = mlp(random({8, 64}), weight, weight, Activation::Silu, weight);
  y.grad_fn()->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
      [](const Tensors&, const Tensors&) -> Tensors { throw std::runtime_error("out of memory"); }));
  EXPECT_ANY_THROW(y.backward(y.detach()));
  EXPECT_TRUE(refuses([&] { y.backward(y.detach()); }, {"modified by an inplace operation"}));
}

TEST_P(Mlp, AnFp32ResidualGivesAnFp32Result) {
  const at::Tensor x = random({5, 64});
  const at::Tensor weight = random({64, 64});
  const at::Tensor residual = at::randn({5, 64}, on_device(at::kFloat));
  EXPECT_TRUE(same_bits(mlp(x, weight, weight, Activation::Gelu, {}, {}, {}, {}, residual),
                        mlp(x, weight, weight, Activation::Gelu) + residual));
}

TEST_P(Mlp, RefusesAGateBiasWithoutAGate) {
  const at::Tensor x = random({8, 8});
  EXPECT_TRUE(refuses([&] { mlp(x, x, x, Activation::Silu, {}, {}, x[0]); }, {"mlp", "gate_bias", "gate_weight"}));
}

FUSEKIT_TEST_DEVICES(Mlp, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test
