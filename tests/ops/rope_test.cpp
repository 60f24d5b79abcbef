// rope on inputs with known answers, and between a projection and attention.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class RopeOp : public DeviceTest {
 protected:
  static at::Tensor random(at::IntArrayRef sizes, at::ScalarType dtype = at::kBFloat16) {
    return at::randn(sizes, on_device(dtype));
  }
};

TEST_P(RopeOp, APartialQuarterTurnInBothLayouts) {
  const at::Tensor q = at::arange(1, 7, on_device(at::kFloat)).view({1, 1, 1, 6});
  const at::Tensor cos = at::zeros({1, 2}, q.options());
  const auto [q_halves, k_halves] = rope(q, -q, cos, cos + 1);
  const auto [q_interleaved, k_interleaved] = rope(q, -q, cos, cos + 1, /*interleaved=*/true);
  EXPECT_TRUE(near(q_halves.flatten(), at::tensor({-3.0, -4.0, 1.0, 2.0, 5.0, 6.0})));
  EXPECT_TRUE(near(q_interleaved.flatten(), at::tensor({-2.0, 1.0, -4.0, 3.0, 5.0, 6.0})));
  EXPECT_TRUE(near(k_halves, -q_halves));
  EXPECT_TRUE(near(k_interleaved, -q_interleaved));
}

TEST_P(RopeOp, APartialQuarterTurnOfWholeVectors) {
  const at::Tensor q = at::arange(1, 57, on_device(at::kBFloat16)).view({1, 1, 1, 56});
  const at::Tensor cos = at::zeros({1, 16}, on_device(at::kFloat));
  const at::Tensor passed = q.slice(-1, 32);
  const at::Tensor halves = at::cat({-q.slice(-1, 16, 32), q.slice(-1, 0, 16), passed}, -1);
  const at::Tensor pairs = at::stack({-q.slice(-1, 1, 32, 2), q.slice(-1, 0, 32, 2)}, -1).flatten(-2);
  EXPECT_TRUE(near(std::get<0>(rope(q, q, cos, cos + 1)), halves));
  EXPECT_TRUE(near(std::get<1>(rope(q, q, cos, cos + 1, /*interleaved=*/true)), at::cat({pairs, passed}, -1)));
}

TEST_P(RopeOp, AnInfinityInAChannelThatPassesStaysThere) {
  const at::Tensor q = at::ones({1, 1, 1, 64}, on_device(at::kHalf));
  q.select(-1, 48).fill_(INFINITY);
  const at::Tensor sin = at::zeros({1, 16}, on_device(at::kFloat));
  EXPECT_TRUE(near(std::get<0>(rope(q, q, sin + 1, sin)), q));
}

TEST_P(RopeOp, HeadsThatDoNotExistAddNothingToTheWeightsGradientWithAnEpsOfZero) {
  const at::Tensor q = at::full({1, 3, 1, 64}, 2, on_device(at::kFloat));
  const at::Tensor sin = at::zeros({3, 32}, q.options());
  const at::Tensor weight = at::ones({64}, q.options()).requires_grad_();
  std::get<0>(rope(q, q, sin + 1, sin, false, weight, std::nullopt, /*eps=*/0)).sum().backward();
  EXPECT_TRUE(near(weight.grad(), 3, 1e-5));
}

TEST_P(RopeOp, ViewsOfOneBufferAndAttentionsGradientsGiveTheBitsOfContiguousTensors) {
  const Tensors heads = random({2, 9, 8, 64}).split_with_sizes({4, 2, 2}, 2);
  const Tensors incoming = {random({2, 4, 9, 64}).transpose(1, 2), random({2, 2, 9, 64}).transpose(1, 2)};
  const at::Tensor cos = random({9, 32}, at::kFloat);
  const at::Tensor sin = random({9, 32}, at::kFloat);
  const at::Tensor weight = random({64}).requires_grad_();
  const auto results = [&](const std::function<at::Tensor(const at::Tensor&)>& arrange) {
    const at::Tensor q = arrange(heads[0]).detach().requires_grad_();
    const at::Tensor k = arrange(heads[1]).detach().requires_grad_();
    const auto [q_turned, k_turned] = rope(q, k, cos, sin, false, weight, weight);
    Tensors all =
        torch::autograd::grad({q_turned, k_turned}, {q, k, weight}, {arrange(incoming[0]), arrange(incoming[1])});
    all.insert(all.end(), {q_turned.detach(), k_turned.detach()});
    return all;
  };
  const Tensors want = results([](const at::Tensor& tensor) { return tensor.contiguous(); });
  const PathRecorder recorder;
  const Tensors got = results([](const at::Tensor& tensor) { return tensor; });
  for (std::size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(same_bits(got[i], want[i])) << i;
    EXPECT_TRUE(got[i].is_contiguous()) << i;  // so that a projection's backward views the gradient as a matrix
  }
  if (device().is_cuda()) {
    EXPECT_EQ(recorder.paths(), (std::vector<std::string>{"rope", "rope_backward"}));
  }
}

TEST_P(RopeOp, KeepsItsInputOnlyForANorm) {
  const at::Tensor q = random({1, 3, 2, 16}).requires_grad_();
  const at::Tensor k = random({1, 3, 1, 16}).requires_grad_();
  const at::Tensor cos = random({3, 8});
  const auto turned = [&] {
    const at::Tensor q_inner = q * 2;
    const at::Tensor k_inner = k * 2;
    auto result = rope(q_inner, k_inner, cos, cos, false, std::nullopt, random({16}));
    q_inner.detach().zero_();  // Autograd would refuse a saved tensor that has changed.
    return std::pair(result, k_inner);
  };
  std::get<0>(turned().first).sum().backward();
  EXPECT_TRUE(q.grad().defined());
  const auto [result, k_inner] = turned();
  k_inner.detach().zero_();
  EXPECT_TRUE(refuses([k_turned = std::get<1>(result)] { k_turned.sum().backward(); }, {"inplace"}));
}

TEST_P(RopeOp, TheAnglesAndAFrozenSideGetNoGradient) {
  const at::Tensor q = random({1, 3, 2, 16}).requires_grad_();
  const at::Tensor cos = random({3, 8}).requires_grad_();
  const auto [q_turned, k_turned] = rope(q, random({1, 3, 1, 16}), cos, cos);
  EXPECT_FALSE(k_turned.requires_grad());
  q_turned.sum().backward();
  EXPECT_TRUE(q.grad().defined());
  EXPECT_FALSE(cos.grad().defined());
  const auto [q_frozen, k_frozen] = rope(q.detach(), q.detach(), cos, cos);
  EXPECT_FALSE(q_frozen.requires_grad() || k_frozen.requires_grad());
}

TEST_P(RopeOp, NormWeightsOfTwoDtypesWithOrWithoutAutocast) {
  const at::DeviceType type = device().type();
  const auto restore = c10::make_scope_exit([type] { at::autocast::set_autocast_enabled(type, false); });
  for (const bool autocast : {false, true}) {
    at::autocast::set_autocast_enabled(type, autocast);
    const at::Tensor heads = at::full({2, 3, 1, 64}, 4, on_device(at::kBFloat16));
    const at::Tensor sin = at::zeros({3, 32}, on_device(at::kFloat));
    const at::Tensor q_weight = at::full({64}, 1.5, on_device(at::kFloat)).requires_grad_();
    const at::Tensor k_weight = at::full({64}, 3, on_device(at::kBFloat16)).requires_grad_();
    const auto [q, k] = rope(heads, heads, sin + 1, sin, false, q_weight, k_weight);
    EXPECT_EQ(q.scalar_type(), at::kBFloat16);
    EXPECT_TRUE(near(q, 1.5));
    EXPECT_TRUE(near(k, 3));
    torch::autograd::backward({q, k}, {heads / 4, heads / 2});
    EXPECT_TRUE(near(q_weight.grad(), 6, 1e-5));
    EXPECT_TRUE(near(k_weight.grad(), 12));
  }
}

TEST_P(RopeOp, RefusesANegativeEps) {
  const at::Tensor q = random({1, 1, 1, 2});
  const at::Tensor cos = random({1, 1});
  EXPECT_TRUE(refuses([&] { rope(q, q, cos, cos, false, std::nullopt, std::nullopt, -1); }, {"rope", "eps", "-1"}));
}

FUSEKIT_TEST_DEVICES(RopeOp, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test
