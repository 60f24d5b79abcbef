// The suite's own check must fail an op that is wrong, however slightly.
#include <ATen/ATen.h>

#include <cmath>

#include "harness/check.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

/// Takes an op's inputs and its right output, and returns what a faulty op would.
using Fault = std::function<at::Tensor(const Tensors& inputs, const at::Tensor& right)>;

class Harness : public OpTest {
 protected:
  static bool passes(at::ScalarType dtype, const Fault& fault) {
    Case c = op().example(64, 128, dtype);
    Case::set_layout(c.inputs[0], Layout::PaddedRows);
    c.run = [fault, run = c.run](const Tensors& inputs) {
      Tensors outputs = run(inputs);
      outputs[0] = fault(inputs, outputs[0]);
      return outputs;
    };
    return check(c, draw(c, device()), device());
  }
};

TEST_P(Harness, CatchesFaults) {
  const Case example = op().example(4, 8, at::kHalf);
  const app::ErrorRatios allowed = example.error_ratios.value_or(app::ErrorRatios{});
  // Roundings on the way add to the result's own in quadrature.
  const double few_roundings = 3 * 0x1p-11 * std::sqrt(1 + example.intermediate_roundings) + allowed.forward;
  const std::vector<std::pair<const char*, Fault>> faults = {
      {"unwritten output", [](auto&, auto& y) { return with_slope_of(at::empty_like(y), y); }},
      {"one element zero", [](auto&, auto& y) { return y.masked_fill(y == y.max(), 0); }},
      {"a few roundings off", [=](auto&, auto& y) { return with_slope_of(y * (1 + few_roundings), y); }},
      {"gradient 1% off", [=](auto&, auto& y) { return with_slope_of(y, y * (1.01 + allowed.backward)); }},
      {"write beside an input", [](auto& in, auto& y) { return storage_of(in[0]).variable_data()[-1].zero_(), y; }},
  };
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    EXPECT_TRUE(passes(dtype, [](auto&, auto& y) { return y; })) << dtype;
    for (const auto& [name, fault] : faults) EXPECT_FALSE(passes(dtype, fault)) << name << " in " << dtype;
  }
}

TEST_P(Harness, NewMemoryIsNan) {
  EXPECT_TRUE(passes(at::kHalf, [](auto&, auto& y) { return y * at::empty_like(y).isnan(); }));
}

FUSEKIT_TEST_OPS(Harness, {at::kCPU, at::kCUDA},
                 [](const OpSpec& op) { return is_real(op) && op.example(4, 8, at::kHalf).has_backward(); });

}  // namespace
}  // namespace fusekit::test
