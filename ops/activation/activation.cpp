// The activations' names, their CPU forms, and the op that takes a gradient back through an activation.
#include "activation/activation.h"

#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu_backward.h>

#include <algorithm>

#include "activation/formula.h"
#include "common/record_path.h"
#include "common/register_op.h"

namespace fusekit {

Activation check_activation(const Checks& checks, std::string_view name) {
  const auto* const found = std::ranges::find(kActivationNames, name);
  if (found == kActivationNames.end()) {
    checks.that(false, "activation must be one of ", c10::Join(", ", kActivationNames), "; got \"", name, "\"");
  }
  return static_cast<Activation>(found - kActivationNames.begin());
}

Activation parse_activation(std::string_view name) { return check_activation(Checks("parse_activation"), name); }

at::Tensor activate_with_aten(Activation activation, const at::Tensor& z) {
  // In fp32, at::gelu's oneDNN kernel gives NaN for infinity.
  if (activation == Activation::Gelu) return z.mul(0.5).mul(z.mul(-M_SQRT1_2).erfc());
  return formula::activate(z, activation);
}

Activation check_activation_backward(const at::Tensor& grad, const OptionalTensor& saved, std::string_view name) {
  constexpr Checks kChecks("_activation_backward");
  const Activation activation = check_activation(kChecks, name);
  kChecks.floating({"grad", grad});
  kChecks.rank({"grad", grad}, 2);
  if (activation != Activation::None) kChecks.alike({"saved", saved.value_or(at::Tensor())}, {"grad", grad});
  return activation;
}

namespace {

at::Tensor backpropagate_from_saved(Activation activation, const at::Tensor& grad, const at::Tensor& saved) {
  const auto where_positive = [&](const at::Tensor& value) { return value.masked_fill(saved.le(0), 0); };
  switch (activation) {
    case Activation::None:
      break;
    case Activation::Relu:
      return where_positive(grad);
    case Activation::LeakyRelu:
      return grad.where(saved.gt(0), grad.mul(kLeakySlope));
    case Activation::Gelu:
      return at::gelu_backward(grad, saved);
    case Activation::GeluTanh:
      return at::gelu_backward(grad, saved, "tanh");
    case Activation::SquaredRelu:
      return where_positive(grad.mul(2).mul(saved));
    case Activation::StarRelu:
      return where_positive(grad.mul(2 * kStarScale).mul(saved));
    case Activation::Smelu:
      return where_positive(grad.mul(saved.div(2).clamp_max(1).sqrt()));
    case Activation::Silu:
      return at::silu_backward(grad, saved);
  }
  return grad;
}

TensorPair backward_host(const at::Tensor& grad, const OptionalTensor& saved, std::string_view name,
                         std::array<bool, 2> wanted) {
  const Activation activation = check_activation_backward(grad, saved, name);
  const at::Tensor dz = wanted[0] ? contiguous_empty_like(grad) : at::Tensor();
  const at::Tensor sums = wanted[1] ? at::empty_symint({grad.sym_size(1)}, grad.options()) : at::Tensor();
  if (grad.is_meta()) return {dz, sums};

  record_path("cpu");
  const at::Tensor exact =
      backpropagate_from_saved(activation, widened(grad), given(saved) ? widened(saved.value()) : at::Tensor());
  if (dz.defined()) dz.copy_(exact);
  if (sums.defined()) sums.copy_(exact.sum(0));
  return {dz, sums};
}

}  // namespace

at::Tensor backpropagate_with_aten(Activation activation, const at::Tensor& grad, const at::Tensor& z) {
  const at::Tensor saved = needs_preactivation(activation) ? z : activate_with_aten(activation, z);
  return backpropagate_from_saved(activation, grad, saved);
}

at::Tensor plain_activation_backward(Activation activation, const at::Tensor& grad, const at::Tensor& saved) {
  if (needs_preactivation(activation)) {
    const Formula plain = [&](const variable_list& in) -> variable_list {
      return {formula::activate(widened(in[0]), activation)};
    };
    return narrowed_like(grad, gradients_through(plain, {saved}, {grad})[0]);
  }
  // Smelu's slope is a square root of its output. The mask keeps the root's infinite slope at 0 out of the graph.
  const at::Tensor value = widened(saved);
  const at::Tensor flat = value.le(0);
  const at::Tensor dz = activation == Activation::Smelu
                            ? backpropagate_from_saved(activation, grad.masked_fill(flat, 0),
                                                       value.masked_fill(flat.logical_or(value.ge(2)), 2))
                            : backpropagate_from_saved(activation, widened(grad), value);
  return narrowed_like(grad, dz);
}

TensorPair activation_backward(const at::Tensor& grad, const OptionalTensor& saved, std::string_view activation,
                               std::array<bool, 2> wanted) {
  static const auto op = find_op<decltype(activation_backward)>("fusekit::_activation_backward");
  return op.call(grad, saved, activation, wanted);
}

at::Tensor column_sums(const at::Tensor& grad) {
  return std::get<1>(activation_backward(grad, std::nullopt, to_string(Activation::None), {false, true}));
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_internal_op<backward_host>(
      library, "_activation_backward(Tensor grad, Tensor? saved, str activation, bool[2] wanted) -> (Tensor, Tensor)");
}

}  // namespace fusekit
