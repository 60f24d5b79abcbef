// What kernels' authors get wrong, and the words that the check has for each fault.
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <gmock/gmock.h>

#include "bench.h"

namespace fusekit::app {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kOddNorm =
    R"({"op": "rms_norm", "passes": ["fwd", "bwd"], "shapes": {"rows": 8, "hidden": 516}})";

class Faults : public OnEachDevice {
 protected:
  using Spoiler = std::function<void(const Tensors& in, at::Tensor& y)>;

  Faults() { settings.check_only = true; }

  /// The row of a candidate that is the real op followed by `spoil`, and runs before the other providers.
  Row spoiled(
      const Spoiler& spoil, const std::string& pass = "fwd",
      const std::function<void(Problem&)>& edit = [](Problem&) {}) {
    const auto rows = run(kOddNorm, [&](Problem& problem) {
      const Function call = [&, real = problem.providers[0].call](const Tensors& in) {
        Tensors out = real(in);
        spoil(in, out[0]);
        return out;
      };
      problem.providers.insert(problem.providers.begin(), {"mine", call});
      edit(problem);
    });
    for (const Row& row : rows) EXPECT_TRUE(row.provider == "mine" || row.status == Status::kOk) << row.reason;
    return row_of(rows, "mine", pass);
  }

  std::string failure(const Spoiler& spoil, const std::string& pass = "fwd") {
    const Row row = spoiled(spoil, pass);
    EXPECT_EQ(row.status, Status::kFailed);
    return row.reason;
  }
};
FUSEKIT_ON_EACH_DEVICE(Faults);

/// Replaces `tensor` by a copy whose kernel wrote two elements too many.
at::Tensor overrun_copy(const at::Tensor& tensor) {
  at::Tensor copy = at::empty_like(tensor).copy_(tensor);
  at::from_blob(copy.data_ptr(), {copy.numel() + 2}, copy.options()).slice(0, -2).zero_();
  return copy;
}

TEST_P(Faults, AWrongTail) {
  EXPECT_THAT(failure([](auto&, auto& y) { y.data().slice(1, 512).zero_(); }),
              HasSubstr("a wrong tail: the last 4 of 516 in dimension 1"));
  EXPECT_THAT(failure([](auto&, auto& y) { y.data()[7].copy_(at::empty_like(y[7])); }),
              AllOf(HasSubstr("unwritten"), HasSubstr("a wrong tail: the last 1 of 8 in dimension 0")));
  EXPECT_THAT(failure([](auto&, auto& y) { y.data()[3][300].fill_(99); }),
              AllOf(HasSubstr("worst at [3, 300]: got 99, wanted "), Not(HasSubstr("tail"))));
}

TEST_P(Faults, AClobberedInputIsNamedAndHarmsNoOtherProvider) {
  EXPECT_THAT(failure([](auto& in, auto&) { in[0].data().zero_(); }), HasSubstr("the input x was overwritten"));
  EXPECT_THAT(
      failure([](auto& in, auto&) { in[1].data()[5].fill_(99); }),
      AllOf(HasSubstr("the input weight was overwritten: 1 of 516 changed, the first at [5]"), HasSubstr("to 99")));
  const auto zero_gradient = [](auto&, at::Tensor& y) {
    if (y.requires_grad()) y.register_hook([](const at::Tensor& gradient) { gradient.zero_(); });
  };
  EXPECT_THAT(failure(zero_gradient, "bwd"), HasSubstr("the incoming gradient of the norm was overwritten"));
}

TEST_P(Faults, AWritePastTheEndOfAnOutputOrAGradient) {
  EXPECT_EQ(failure([](auto&, auto& y) { y = overrun_copy(y); }), "the norm: 4 bytes were written past its end");
  const auto in_backward = [](const Tensors& in, auto&) {
    if (in[1].requires_grad()) in[1].register_hook(overrun_copy);
  };
  EXPECT_EQ(failure(in_backward, "bwd"), "the gradient of weight: 4 bytes were written past its end");
}

TEST_P(Faults, AnOutputThatWasResizedIsNoOverrun) {
  const Row row = spoiled([](auto&, at::Tensor& y) { y = at::empty_like(y[0]).resize_(y.sizes()).copy_(y); });
  EXPECT_EQ(row.status, Status::kOk) << row.reason;
}

TEST_P(Faults, DifferentBitsFailUnlessTheWorkloadOrTheProviderAllowsThem) {
  int calls = 0;
  const Spoiler flicker = [&](const Tensors& in, at::Tensor& y) {
    if (in[0].requires_grad() || ++calls % 2 == 0) return;
    y.view(at::kShort).flatten()[y.abs().argmin().item<std::int64_t>()].bitwise_xor_(1);
  };
  const auto without_magnitude = [](Problem& problem) { problem.magnitude = {}; };
  EXPECT_THAT(spoiled(flicker, "fwd", without_magnitude).reason,
              HasSubstr("the norm: different bits from run to run: 1 of 4128 changed"));
  for (const bool by_workload : {false, true}) {
    const Row row = spoiled(flicker, "fwd", [&](Problem& problem) {
      without_magnitude(problem);
      (by_workload ? problem.repeatable : problem.providers[0].repeatable) = false;
    });
    EXPECT_EQ(row.status, Status::kOk) << row.reason;
  }
}

TEST_P(Faults, ASoftmaxThatDoesNotSubtractTheMaximumFailsOnLargeInputs) {
  const Function right = [](const Tensors& in) -> Tensors { return {in[0].softmax(-1)}; };
  const Function naive = [](const Tensors& in) -> Tensors {
    const at::Tensor terms = in[0].to(at::kFloat).exp();
    return {terms.div(terms.sum(-1, /*keepdim=*/true)).to(in[0].scalar_type())};
  };
  for (const double factor : {64, 1}) {
    const auto rows = run(R"({"op": "rms_norm", "shapes": {"rows": 8, "hidden": 64}})", [&](Problem& problem) {
      problem = {.inputs = {problem.inputs[0]},
                 .outputs = {problem.inputs[0].as("y")},
                 .providers = {{"right", right}, {"naive", naive}},
                 .reference = right,
                 .large_factor = factor};
    });
    EXPECT_EQ(row_of(rows, "right").reason, "");
    EXPECT_EQ(row_of(rows, "naive").reason,
              factor == 1 ? "" : "y: wrong on large inputs: NaN or infinite elements when x is 64 times as large");
  }
}

TEST_P(Faults, ASumOfSquaresThatOverflowsFp16FailsThoughTheResultIsFinite) {
  const auto overflowing = [](const Tensors& in, at::Tensor& y) {
    y = y.mul(in[0].detach().to(at::kHalf).square().sum(-1, /*keepdim=*/true).isfinite());
  };
  EXPECT_THAT(failure(overflowing), HasSubstr("the norm: wrong on large inputs: relative error 1 "));
}

}  // namespace
}  // namespace fusekit::app
