// How the ops behave inside autograd: which gradients, from what, and to what order.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

bool differentiable(const OpSpec& op) { return op.example(4, 8, at::kFloat).has_backward(); }

/// The sum of the inner products of each pair.
at::Tensor inner(const Tensors& left, const Tensors& right) {
  at::Tensor total = at::zeros({}, left[0].options().dtype(at::kDouble));
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (left[i].defined()) total = total + (left[i].to(at::kDouble) * right[i]).sum();
  }
  return total;
}

/// Runs `node` and the nodes behind it, and gathers the gradients that go to a leaf or to nothing.
Tensors final_gradients(torch::autograd::Node& node, Tensors incoming) {
  const Tensors outgoing = node(std::move(incoming));
  Tensors gathered;
  for (std::size_t i = 0; i < outgoing.size(); ++i) {
    if (!outgoing[i].defined()) continue;
    const auto& next = node.next_edge(i).function;
    const Tensors found =
        next && next->num_outputs() > 0 ? final_gradients(*next, {outgoing[i]}) : Tensors{outgoing[i]};
    gathered.insert(gathered.end(), found.begin(), found.end());
  }
  return gathered;
}

using Gradients = OpTest;

// An op with very many subsets gets a random choice of them.
TEST_P(Gradients, EverySubsetOfInputsAndOutputs) {
  constexpr std::int64_t kMostSubsets = 256;
  constexpr std::int64_t kChosenSubsets = 64;
  Random random(0);
  Cases cases;
  for (const Case& full : op().typical(at::kBFloat16)) {
    const std::int64_t subsets = ((1 << full.outputs.size()) - 1) << full.inputs.size();
    for (std::int64_t turn = 0; turn < (subsets > kMostSubsets ? kChosenSubsets : subsets); ++turn) {
      const std::int64_t inputs = subsets > kMostSubsets ? random.between(0, subsets - 1) : turn;
      const std::int64_t outputs = (inputs >> full.inputs.size()) + 1;
      Case c = full;
      for (std::size_t i = 0; i < c.inputs.size(); ++i) c.inputs[i].has_gradient &= (inputs >> i & 1) != 0;
      for (std::size_t i = 0; i < c.outputs.size(); ++i) c.outputs[i].has_gradient = (outputs >> i & 1) != 0;
      cases.push_back(c);
    }
  }
  check_all(cases, device());
}

TEST_P(Gradients, OnlyThoseAskedForAreComputed) {
  const Case full = op().example(16, 64, at::kBFloat16);
  for (std::size_t asked = 0; asked < full.inputs.size(); ++asked) {
    if (!full.inputs[asked].has_gradient) continue;
    Case c = full.forward_only();
    c.inputs[asked].has_gradient = true;
    const Sample sample = draw(c, device());
    const Tensors outputs = c.run(leaves(c, sample.inputs));
    const at::NoGradGuard no_grad;
    std::set<const void*> computed;
    const auto dependent = std::ranges::find_if(outputs, &at::Tensor::requires_grad);
    ASSERT_NE(dependent, outputs.end());
    for (const at::Tensor& gradient : final_gradients(*dependent->grad_fn(), sample.upstream)) {
      computed.insert(gradient.const_data_ptr());
    }
    EXPECT_EQ(computed.size(), 1U) << "asked for d_" << c.inputs[asked].name;
  }
}

TEST_P(Gradients, NothingIsSavedWhenNoneIsAskedFor) {
  const Case c = op().example(16, 64, at::kBFloat16);
  for (const bool grad_mode : {true, false}) {
    const Tensors inputs = leaves(grad_mode ? c.forward_only() : c, draw(c, device()).inputs);
    const at::AutoGradMode mode(grad_mode);
    const Tensors outputs = c.run(inputs);
    for (const at::Tensor& output : outputs) EXPECT_FALSE(output.requires_grad());
    for (const at::Tensor& input : inputs) EXPECT_EQ(input.storage().use_count(), 1U);
  }
}

TEST_P(Gradients, InferenceModeGivesTheSameBits) {
  expect_all(typical(), [](const Case& c) {
    const Sample sample = draw(c, device());
    const Result trained = evaluate(c, sample);
    const c10::InferenceMode inference;
    return same_bits(c.forward_only(), evaluate(c.forward_only(), sample.to(device())), trained);
  });
}

TEST_P(Gradients, FromASumWhoseGradientHasStrideZero) {
  expect_all(typical(), [](const Case& c) {
    const auto settings = c.settings ? c.settings() : nullptr;
    Sample sample = draw(c, device());
    const Tensors inputs = leaves(c, sample.inputs);
    Result result{.outputs = c.run(inputs), .gradients = {}};
    Tensors sums;
    for (const at::Tensor& output : result.outputs) sums.push_back(output.sum());
    torch::autograd::backward(sums);
    for (const at::Tensor& input : inputs) result.gradients.push_back(input.grad());
    for (at::Tensor& gradient : sample.upstream) gradient.fill_(1);
    return matches_reference(c, sample, result);
  });
}

TEST_P(Gradients, IncomingGradientStaysIntactForOtherUsers) {
  const Case c = op().example(16, 64, at::kHalf);
  const Sample sample = draw(c, device());
  const at::Tensor gradient = sample.upstream[0].clone();
  // `twice_b` is made first, so that autograd reaches its node after the op's.
  const at::Tensor b = at::zeros_like(gradient).requires_grad_();
  const at::Tensor twice_b = 2 * b;
  (c.run(leaves(c, sample.inputs))[0] + twice_b).backward(gradient);
  EXPECT_TRUE(same_bits(gradient, sample.upstream[0]));
  EXPECT_TRUE(same_bits(b.grad(), 2 * sample.upstream[0]));
}

TEST_P(Gradients, AccumulateOverTwoBackwardsOfOneGraph) {
  expect_all(op().typical(at::kFloat), [](const Case& c) {
    const auto settings = c.settings ? c.settings() : nullptr;
    const Sample sample = draw(c, device());
    Result twice = evaluate(c, sample);
    for (at::Tensor& gradient : twice.gradients) gradient = gradient.defined() ? 2 * gradient : gradient;
    const Tensors inputs = leaves(c, sample.inputs);
    Result accumulated{.outputs = c.run(inputs), .gradients = {}};
    for (const bool retain : {true, false}) torch::autograd::backward(accumulated.outputs, sample.upstream, retain);
    for (const at::Tensor& input : inputs) accumulated.gradients.push_back(input.grad());
    return same_bits(c, accumulated, twice);
  });
}

TEST_P(Gradients, SecondDerivativeIsRight) {
  expect_all(op().typical(device().is_cpu() ? at::kDouble : at::kFloat), [](const Case& c) {
    const Sample sample = draw(c, device());
    const Tensors direction = draw(c, device(), 1).inputs;
    // The outputs are in the loss too. A gradient that was silently cut from the graph then gives a wrong number.
    const auto second = [&](const Function& function) {
      const Tensors inputs = leaves(c, sample.inputs);
      const Tensors outputs = function(inputs);
      const Tensors first = differentiate(c, outputs, inputs, sample.upstream, /*create_graph=*/true);
      (inner(first, direction) + inner(outputs, sample.upstream)).backward();
      return inputs[0].grad().to(at::kDouble);
    };
    const at::Tensor want = second(c.reference);
    return near(second(c.run), want, 1e-4 * want.abs().max().item<double>());
  });
}

TEST_P(Gradients, KeepTheInputsDtypeUnderAutocast) {
  const Case c = op().example(16, 64, at::kFloat);
  const Sample sample = draw(c, device());
  const Tensors inputs = leaves(c, sample.inputs);
  Tensors outputs;
  {
    const at::DeviceType type = device().type();
    const auto restore = c10::make_scope_exit([type, dtype = at::autocast::get_autocast_dtype(type)] {
      at::autocast::set_autocast_enabled(type, false);
      at::autocast::set_autocast_dtype(type, dtype);
      at::autocast::clear_cache();
    });
    at::autocast::set_autocast_dtype(type, at::kBFloat16);
    at::autocast::set_autocast_enabled(type, true);
    outputs = c.run(inputs);
  }
  // A loss is fp32 in any precision, and a residual stream is never narrowed.
  const bool stays_fp32 = op().example(16, 64, at::kBFloat16).outputs[0].dtype == at::kFloat ||
                          std::ranges::count(c.inputs, "residual", &Operand::name) > 0;
  EXPECT_EQ(outputs[0].scalar_type(), op().autocasts && !stays_fp32 ? at::kBFloat16 : at::kFloat);

  const Tensors got = differentiate(c, outputs, inputs, sample.upstream);
  const Tensors want = evaluate(c, sample).gradients;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!c.inputs[i].has_gradient) continue;
    EXPECT_EQ(got[i].scalar_type(), at::kFloat);
    // The inputs, the pre-activation, its gradient and the result are each rounded to bf16.
    const double tolerance = op().autocasts ? 4 * unit_roundoff(at::kBFloat16) : 0.0;
    EXPECT_LE((got[i] - want[i]).norm().item<double>(), tolerance * want[i].norm().item<double>()) << c.inputs[i].name;
  }
}

FUSEKIT_TEST_OPS(Gradients, {at::kCPU, at::kCUDA}, [](const OpSpec& op) { return is_real(op) && differentiable(op); });

using FiniteDifferences = OpTest;

// Finite differences need no reference, and hold the backward to the op's own forward.
TEST_P(FiniteDifferences, AgreeWithTheBackwardAlongRandomDirections) {
  Cases cases = op().typical(at::kDouble);
  for (const Case& c : op().awkward(at::kDouble)) {
    if (c.elements() < 20000 && c.has_backward() && c.outputs[0].dtype == at::kDouble) cases.push_back(c);
  }
  expect_all(cases, [](const Case& c) {
    constexpr double kStep = 1e-6;
    const Sample sample = draw(c, at::kCPU);
    const Tensors gradients = evaluate(c, sample).gradients;
    const Tensors direction = draw(c, at::kCPU, 1).inputs;
    for (std::size_t i = 0; i < c.inputs.size(); ++i) {
      if (!c.inputs[i].has_gradient) continue;
      const auto loss = [&](double step) {
        Tensors moved = sample.inputs;
        moved[i] = moved[i] + step * direction[i];
        return inner(c.run(moved), sample.upstream).item<double>();
      };
      const double slope = (loss(kStep) - loss(-kStep)) / (2 * kStep);
      const at::Tensor terms = gradients[i] * direction[i];
      auto verdict = near(terms.sum(), slope, 1e-6 * (1 + terms.norm().item<double>()));
      if (!verdict) return verdict << " along " << c.inputs[i].name;
    }
    return testing::AssertionSuccess();
  });
}

FUSEKIT_TEST_OPS(FiniteDifferences, {at::kCPU}, differentiable);

}  // namespace
}  // namespace fusekit::test
