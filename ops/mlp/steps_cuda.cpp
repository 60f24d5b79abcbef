// The MLP's internal ops on a GPU. Each tries a Hopper GEMM with the step as its epilogue, and otherwise takes plain
// products and gated_activation's pass.
#include <torch/library.h>

#include "activation/activation.h"
#include "common/dispatch.h"
#include "common/gpu_call.h"
#include "gemm/families.h"
#include "gemm/operand_copies.h"
#include "gemm/padding.h"
#include "gemm/run.h"
#include "mlp/steps.h"

namespace fusekit {
namespace {

/// Runs the GEMM on the Hopper kernels if they can take it, from a padded copy of a if they cannot read a itself.
/// Returns whether it did.
bool try_on_hopper(GpuCall& call, GemmArguments arguments) {
  if (arguments.a.element_size() != 2) return false;
  arguments.one_launch = true;
  pad_operands(call, arguments);
  if (!runs_on_hopper(call, arguments)) return false;
  run_gemm(call, arguments);
  return true;
}

/// A first projection by itself. Its weight is never copied.
void run_projection(GpuCall& call, GemmArguments arguments) {
  arguments.one_launch = true;
  pad_operands(call, arguments);
  run_gemm(call, arguments);
}

TensorTriple hidden(const at::Tensor& x, const at::Tensor& z_weight, const OptionalTensor& up_weight,
                    const OptionalTensor& given_z_bias, const OptionalTensor& given_up_bias, std::string_view name,
                    std::array<bool, 2> wanted) {
  GpuCall call(x);
  const Activation activation = parse_activation(name);
  const at::Tensor z_bias = given_z_bias.value_or(at::Tensor());
  const at::Tensor up_bias = given_up_bias.value_or(at::Tensor());
  const auto allocate = [&](bool is_wanted) { return is_wanted ? empty_hidden(x, z_weight.size(0)) : at::Tensor(); };
  const at::Tensor h = allocate(wanted[0]);
  const at::Tensor z = allocate(wanted[1]);
  const at::Tensor up = allocate(wanted[1] && given(up_weight));
  const auto project = [&](const at::Tensor& weight, const at::Tensor& bias, const at::Tensor& kept) {
    at::Tensor out = kept.defined() ? kept : allocate(true);
    run_projection(call, {.a = x, .b = weight.t(), .outputs = {out}, .inputs = {bias}});
    return out;
  };

  if (!given(up_weight) && !h.defined()) {
    project(z_weight, z_bias, z);
  } else if (!given(up_weight)) {
    run_projection(call, {.a = x, .b = z_weight.t(), .outputs = {h, z}, .inputs = {z_bias}, .activation = activation});
  } else if (!try_on_hopper(call, {.a = x,
                                   .b = z_weight.t(),
                                   .outputs = {h, z, up},
                                   .epilogue = &Gate::kTraits,
                                   .inputs = {z_bias, up_bias},
                                   .activation = activation,
                                   .second_b = up_weight.value().t()})) {
    const at::Tensor gates = project(z_weight, z_bias, z);
    const at::Tensor ups = project(up_weight.value(), up_bias, up);
    if (h.defined()) gate_on_gpu(call, activation, gates, ups, h);
  }
  return {h, z, up};
}

TensorTriple hidden_backward(const at::Tensor& dy, const at::Tensor& down_weight, const at::Tensor& z,
                             const OptionalTensor& given_up, std::string_view name, std::array<bool, 2> wanted,
                             bool overwrites) {
  GpuCall call(dy);
  const Activation activation = parse_activation(name);
  const at::Tensor up = given_up.value_or(at::Tensor());
  const GateGradients results = allocate_hidden_gradients(z, given_up, wanted, overwrites);
  GemmArguments fused{.a = dy, .b = down_weight, .inputs = {z, up}, .activation = activation};
  fused.epilogue = up.defined() ? &GateGradient::kTraits : &ActivationGradient::kTraits;
  fused.outputs = {results.gate, up.defined() ? results.up : results.h, up.defined() ? results.h : at::Tensor()};

  if (!wanted[0]) {
    gate_on_gpu(call, activation, z, up, results.h);
    return {{}, {}, results.h};
  }
  // Unlike the forward, the backward may spend a launch on a copy that pays.
  if (dy.element_size() == 2 && needs_padding(as_matrix(dy), dtype_of(dy)) && should_pad(call, dy, down_weight))
    fused.a = copy_by_rows(call, dy);
  if (!try_on_hopper(call, fused)) {
    const at::Tensor dh = std::get<0>(linear_gradients(dy, {}, down_weight, {true, false, false}));
    gate_backward_on_gpu(call, activation, dh, z, up, results);
  }
  return {results.gate, results.up, results.h};
}

at::Tensor gated_dgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                       const at::Tensor& up_weight) {
  GpuCall call(dz);
  at::Tensor dx = call.empty({dz.size(0), z_weight.size(1)}, dz.scalar_type());
  if (try_on_hopper(call, {.a = dz,
                           .b = z_weight,
                           .outputs = {dx},
                           .epilogue = &ProductSum::kTraits,
                           .second_a = dup,
                           .second_b = up_weight})) {
    return dx;
  }
  dx.reset();
  return gated_dgrad_in_turn(dz, dup, z_weight, up_weight);
}

/// As a pair, the two wgrads fill the device's waves as one wgrad of twice the size would.
TensorQuadruple gated_wgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& x, bool with_biases) {
  GpuCall call(dz);
  const auto wgrad = [&](const at::Tensor& gradient) {
    GemmArguments arguments{x.t(), gradient, {call.empty({gradient.size(1), x.size(1)}, x.scalar_type()).t()}};
    if (with_biases) arguments.b_column_sums = call.empty({gradient.size(1)}, x.scalar_type());
    return arguments;
  };
  if (const GemmArguments first = wgrad(dz); gemm_sums_columns(call, first)) {
    const GemmArguments second = wgrad(dup);
    run_gemm_pair(call, first, second);
    return {first.out().t(), second.out().t(), first.b_column_sums, second.b_column_sums};
  }
  return gated_wgrad_in_turn(dz, dup, x, with_biases);
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("_mlp_hidden", TORCH_FN(hidden));
  library.impl("_mlp_hidden_backward", TORCH_FN(hidden_backward));
  library.impl("_mlp_gated_dgrad", TORCH_FN(gated_dgrad));
  library.impl("_mlp_gated_wgrad", TORCH_FN(gated_wgrad));
}

}  // namespace fusekit
