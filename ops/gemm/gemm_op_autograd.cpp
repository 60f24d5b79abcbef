// The GEMM op's autograd. The forward is one launch, but the graph gets a node for a @ b + addend and another for
// the activation. As in eager mode, autograd then frees the incoming gradient and what the activation saved before the
// operands' gradients are allocated.
#include <ATen/ExpandUtils.h>

#include "activation/activation.h"
#include "activation/formula.h"
#include "common/derivatives.h"
#include "gemm/gemm_op.h"

namespace fusekit {
namespace {

/// What the forward has already computed. In a struct, the tensors are not taken for inputs of a node.
struct Computed {
  at::Tensor output;
  at::Tensor preactivation = {};
};

/// Whether an addend of this shape is one row, whose gradient is then the column sums of dz.
bool is_bias(c10::SymIntArrayRef shape, const c10::SymInt& columns) {
  return !shape.empty() && surely_equal(shape.back(), columns) && (shape.size() == 1 || surely_equal(shape.front(), 1));
}

/// Whether wgrad can sum a bias's gradient on the side, as wgrad can for a linear layer.
bool wgrad_sums_bias(const at::Tensor& b) { return b.requires_grad() && b.element_size() == 2 && is_column_major(b); }

void save_addend_shape(AutogradContext* context, const OptionalTensor& addend) {
  if (given(addend)) context->saved_data["addend_shape"] = addend.value().sym_sizes();
}

/// The addend's shape, if there is an addend, as input number `input`, whose gradient is asked for.
std::optional<std::vector<c10::SymInt>> wanted_addend_shape(AutogradContext* context, std::size_t input) {
  if (context->saved_data.count("addend_shape") == 0 || !context->needs_input_grad(input)) return std::nullopt;
  return context->saved_data["addend_shape"].toSymIntVector();
}

struct AffineGemm : torch::autograd::Function<AffineGemm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& a, const at::Tensor& b,
                            const OptionalTensor& addend, const OptionalTensor& residual, const Computed& computed) {
    context->saved_data["has_residual"] = given(residual);
    // Each operand is needed only for the other's gradient.
    context->save_for_backward({b.requires_grad() ? a : at::Tensor(), a.requires_grad() ? b : at::Tensor()});
    context->saved_data["a_column_major"] = is_column_major(a);
    context->saved_data["b_column_major"] = is_column_major(b);
    save_addend_shape(context, addend);
    return computed.output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& dz = grads[0];
    auto& data = context->saved_data;
    const OptionalTensor a = context->needs_input_grad(1) ? OptionalTensor(saved[0]) : std::nullopt;
    const OptionalTensor b = context->needs_input_grad(0) ? OptionalTensor(saved[1]) : std::nullopt;
    const std::array column_major = {data["a_column_major"].toBool(), data["b_column_major"].toBool()};
    const auto shape = wanted_addend_shape(context, 2);
    const bool wants_bias = shape && is_bias(*shape, dz.sym_size(1));

    at::Tensor da;
    at::Tensor db;
    at::Tensor daddend;
    if (backward_needs_formula(grads)) {
      const BelowAutocast guard;
      if (b) da = dz.mm(b->t());
      if (a) db = a->t().mm(dz);
      if (shape) daddend = wants_bias ? dz.sum(0) : at::sum_to(dz, *shape);
    } else if (wants_bias && (a || b)) {
      std::tie(da, db, daddend) = gemm_and_bias_backward(dz, a, b, column_major, /*may_copy_b=*/true);
    } else {
      if (shape) daddend = wants_bias ? column_sums(dz) : at::sum_to(dz, *shape);
      if (a || b) std::tie(da, db) = gemm_backward(dz, a, b, column_major, /*may_copy_b=*/true);
    }
    // A residual comes only with an addend, and so is tensor number 3.
    const bool wants_residual = data["has_residual"].toBool() && context->needs_input_grad(3);
    return {da,
            db,
            wants_bias && shape->size() == 2 ? daddend.unsqueeze(0) : daddend,
            wants_residual ? dz : at::Tensor(),
            {}};
  }
};

/// A bias that wgrad cannot sum belongs to this node, since the pass that computes dz can sum the bias.
struct BiasAndActivation : torch::autograd::Function<BiasAndActivation> {
  /// `affine` only links the nodes. The pre-activation is an output too, so that a second derivative can come back
  /// through it.
  static variable_list forward(AutogradContext* context, const at::Tensor& /*affine*/, const OptionalTensor& bias,
                               const Computed& computed, Activation activation) {
    variable_list outputs = {computed.output};
    if (needs_preactivation(activation)) outputs.push_back(computed.preactivation);
    context->save_for_backward({outputs.back()});
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->set_materialize_grads(false);
    save_addend_shape(context, bias);
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto activation = static_cast<Activation>(context->saved_data["activation"].toInt());
    const auto bias_shape = wanted_addend_shape(context, 1);
    const at::Tensor saved = context->get_saved_variables()[0];
    at::Tensor dz = grads.size() > 1 ? grads[1] : at::Tensor();
    at::Tensor sums;
    if (!grads[0].defined() && !dz.defined()) return variable_list(4);
    if (dz.defined() || backward_needs_formula(grads)) {
      if (grads[0].defined()) dz = sum_of_gradients(plain_activation_backward(activation, grads[0], saved), dz);
      if (bias_shape) sums = dz.sum(0);
    } else {
      std::tie(dz, sums) = activation_backward(grads[0], saved, to_string(activation),
                                               {context->needs_input_grad(0), bias_shape.has_value()});
    }
    return {dz, bias_shape && bias_shape->size() == 2 ? sums.unsqueeze(0) : sums, {}, {}};
  }
};

Computed compute(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view activation,
                 const OptionalTensor& residual, bool one_launch, bool with_preactivation) {
  const BelowAutograd guard;
  if (!with_preactivation || given(residual)) return {gemm_op(a, b, addend, activation, residual, one_launch)};
  auto [y, z] = gemm_and_preactivation(a, b, addend, activation);
  return {std::move(y), std::move(z)};
}

/// linear and matmul have made the checks.
at::Tensor plain_gemm(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, Activation activation,
                      const OptionalTensor& residual) {
  const BelowAutocast guard;
  const at::Tensor y = formula::activate(widened(given(addend) ? addend->addmm(a, b) : a.mm(b)), activation);
  return narrowed_like(a, given(residual) ? y.add(*residual) : y);
}

at::Tensor forward_with_autograd(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                 std::string_view name, const OptionalTensor& residual, bool one_launch) {
  if (needs_formula(a, b, addend, residual)) return plain_gemm(a, b, addend, parse_activation(name), residual);
  if (!any_needs_gradient(a, b, addend, residual))
    return compute(a, b, addend, name, residual, one_launch, false).output;
  const Activation activation = parse_activation(name);
  const Computed computed = compute(a, b, addend, name, residual, one_launch, needs_preactivation(activation));
  if (activation == Activation::None) return AffineGemm::apply(a, b, addend, residual, computed);

  const bool has_bias = given(addend) && is_bias(addend.value().sym_sizes(), b.sym_size(1)) && !wgrad_sums_bias(b);
  const Computed link{computed.output.detach()};
  const at::Tensor affine = AffineGemm::apply(a, b, has_bias ? std::nullopt : addend, residual, link);
  return BiasAndActivation::apply(affine, has_bias ? addend : std::nullopt, computed, activation)[0];
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  library.impl("_gemm", c10::DispatchKey::Autograd, TORCH_FN(forward_with_autograd));
  bypass_transforms(library, "_gemm");
}

}  // namespace fusekit
