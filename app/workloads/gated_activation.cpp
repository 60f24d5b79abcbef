#include "workloads/gated_activation.h"

#include "fusekit/ops.h"
#include "gated_activation/formula.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

/// No activation's value or slope exceeds that of this polynomial by much.
Tensors magnitude(const Tensors& in) { return {rising_abs(in[0]).add(1).square().mul(rising_abs(in[1]))}; }

Problem describe(const config::Case& item, c10::Device /*device*/) {
  return gated_activation_problem({item.params.integer("rows"), item.params.integer("hidden")}, parse_dtype(item.dtype),
                                  parse_activation(item.params.text("activation")));
}

const RegisterWorkload kRegistered({{.name = "gated_activation",
                                     .axes = {"rows", "hidden"},
                                     .options = {{"activation",
                                                  config::OptionType::Enum,
                                                  "silu",
                                                  {kActivationNames.begin(), kActivationNames.end()}}}},
                                    describe});

}  // namespace

Problem gated_activation_problem(const Shape& shape, at::ScalarType dtype, Activation activation) {
  const Operand matrix{.shape = shape, .dtype = dtype, .slice_dim = longest_dim_besides(shape, std::ssize(shape) - 1)};
  const Function plain = [=](const Tensors& in) -> Tensors {
    return {formula::gated_activation(in[0], in[1], activation)};
  };
  const Function fused = [=](const Tensors& in) -> Tensors { return {gated_activation(in[0], in[1], activation)}; };
  return {
      .inputs = {matrix.as("gate", 1), matrix.as("up", 1)},
      .outputs = {matrix.as("the output", 1)},
      .providers = {{"fused", fused}, baseline("torch", plain, "ATen")},
      .reference = plain,
      .magnitude = magnitude,
      .tolerance = {.forward = arithmetic_error(dtype, 1), .backward = arithmetic_error(dtype, 1)},
      .backward_bytes = 5 * matrix.bytes(),
  };
}

}  // namespace fusekit::app
