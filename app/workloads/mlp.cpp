#include "workloads/mlp.h"

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "fusekit/ops.h"
#include "mlp/formula.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

MlpParameters parameters_of(const MlpCase& mlp, const Tensors& in) {
  auto next = in.begin() + 1;
  const auto take = [&](bool has) { return has ? *next++ : at::Tensor(); };
  return {take(true),     take(true),        take(mlp.gated), take(mlp.bias), take(mlp.bias && mlp.gated),
          take(mlp.bias), take(mlp.residual)};
}

std::vector<Operand> inputs_of(const MlpCase& mlp, const Operand& x) {
  const std::int64_t width = mlp.x.back();
  const auto size = [](std::int64_t extent) { return std::sqrt(std::max(static_cast<double>(extent), 1.0)); };
  const double over_tokens = std::sqrt(row_count(mlp.x));
  const double over_tokens_of_dz = over_tokens * size(width) / size(mlp.hidden);
  // As in a trained layer, each product has a deviation near 1.
  const Operand up{.shape = {mlp.hidden, width}, .dtype = x.dtype, .deviation = 1 / size(width)};
  const Operand down{.shape = {width, mlp.hidden}, .dtype = x.dtype, .deviation = 1 / size(mlp.hidden)};
  const auto bias = [&](std::int64_t length) {
    return Operand{.shape = {length}, .dtype = x.dtype, .deviation = 0.25};
  };

  std::vector<Operand> inputs = {x.as("x", 1), up.as("up_weight", over_tokens_of_dz),
                                 down.as("down_weight", over_tokens)};
  if (mlp.gated) {
    inputs.push_back(up.as("gate_weight", over_tokens_of_dz));
    inputs.back().lies_before = 1;  // so a provider may take both weights in one product
  }
  if (mlp.bias) inputs.push_back(bias(mlp.hidden).as("up_bias", over_tokens_of_dz));
  if (mlp.bias && mlp.gated) inputs.push_back(bias(mlp.hidden).as("gate_bias", over_tokens_of_dz));
  if (mlp.bias) inputs.push_back(bias(width).as("down_bias", over_tokens));
  if (mlp.residual) inputs.push_back(x.as("residual", 1));
  return inputs;
}

/// A token is near a kink if any of its pre-activations is. Rounding keeps a sign, so only the error of the product
/// itself can carry a pre-activation across. The distance is scaled from that error to the output's.
Function distance_to_kink(const MlpCase& mlp, at::ScalarType dtype) {
  const double of_product =
      mlp.tf32 ? unit_roundoff(at::kHalf) : arithmetic_error(dtype, static_cast<double>(mlp.x.back()));
  return [mlp, scale = std::max(unit_roundoff(dtype) / of_product, 1.0)](const Tensors& in) -> Tensors {
    const at::Tensor z = formula::mlp_preactivation(in[0], parameters_of(mlp, in));
    return {z.abs().amin(-1, /*keepdim=*/true).mul(scale).expand_as(in[0])};
  };
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const results::Params& params = item.params;
  return mlp_problem({.x = {params.integer("tokens"), params.integer("width")},
                      .hidden = params.integer("hidden"),
                      .activation = parse_activation(params.text("activation")),
                      .gated = params.flag("gated"),
                      .bias = params.flag("bias"),
                      .residual = params.flag("residual"),
                      .recompute = params.flag("recompute"),
                      .tf32 = params.flag("tf32")},
                     parse_dtype(item.dtype));
}

config::OpSpec mlp_spec() {
  using enum config::OptionType;
  return {.name = "mlp",
          .axes = {"tokens", "width", "hidden"},
          .options = {{"gated", Bool, false},
                      {"activation", Enum, "silu", {kActivationNames.begin(), kActivationNames.end()}},
                      {"bias", Bool, false},
                      {"residual", Bool, false},
                      {"recompute", Bool, false},
                      {"tf32", Bool, false}}};
}

const RegisterWorkload kRegistered({mlp_spec(), describe});

}  // namespace

Problem mlp_problem(const MlpCase& mlp, at::ScalarType dtype) {
  const Operand x{.shape = mlp.x, .dtype = dtype, .slice_dim = longest_dim_besides(mlp.x, std::ssize(mlp.x) - 1)};
  const Function plain = [=](const Tensors& in) -> Tensors {
    return {formula::mlp(in[0], parameters_of(mlp, in), mlp.activation)};
  };
  const Function fused = [=](const Tensors& in) -> Tensors {
    const MlpParameters p = parameters_of(mlp, in);
    return {fusekit::mlp(in[0], p.up_weight, p.down_weight, mlp.activation, if_defined(p.gate_weight),
                         if_defined(p.up_bias), if_defined(p.gate_bias), if_defined(p.down_bias),
                         if_defined(p.residual), mlp.recompute)};
  };
  const double tokens = row_count(mlp.x);
  const auto hidden = static_cast<double>(mlp.hidden);
  const double flops = 2 * x.elements() * hidden * (mlp.gated ? 3 : 2);
  Problem problem{
      .inputs = inputs_of(mlp, x),
      .outputs = {x.as("the output", 1)},
      .providers = {{"fused", fused}, baseline("torch", plain, "ATen")},
      .reference = plain,
      .largest_intermediate = tokens * hidden,
      .longest_sum = std::max({tokens, static_cast<double>(mlp.x.back()), 2 * hidden, 1.0}),
      .intermediate_roundings = mlp.gated ? 4 : 3,  // the pre-activations, dh, and their gradients
      .tf32 = mlp.tf32,
      .chained_products = mlp.gated ? 4 : 3,
      .forward_flops = flops,
      .backward_flops = 2 * flops,
  };
  problem.backward_bytes = 2 * total_bytes(problem.inputs) + x.bytes();
  const bool has_kink = mlp.activation == Activation::Relu || mlp.activation == Activation::LeakyRelu;
  if (has_kink && mlp.hidden > 0) problem.distance_to_kink = distance_to_kink(mlp, dtype);
  return problem;
}

}  // namespace fusekit::app
