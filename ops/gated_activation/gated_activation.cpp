// gated_activation: schema, checks, autograd, autocast, and the Meta and CPU kernels.
#include "gated_activation/gated_activation.h"

#include "activation/activation.h"
#include "common/record_path.h"
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "gated_activation/formula.h"

namespace fusekit {

Activation check_gated_activation(const at::Tensor& gate, const at::Tensor& up, std::string_view activation) {
  constexpr Checks kChecks("gated_activation");
  kChecks.floating({"gate", gate});
  kChecks.min_rank({"gate", gate}, 1);
  kChecks.alike({"up", up}, {"gate", gate});
  return check_activation(kChecks, activation);
}

GateGradients allocate_gate_gradients(const at::Tensor& grad, const at::Tensor& gate, const at::Tensor& up,
                                      std::array<bool, 2> wanted) {
  Checks("_gated_activation_backward").alike({"grad", grad}, {"gate", gate});
  return {wanted[0] ? contiguous_empty_like(gate) : at::Tensor(), wanted[1] ? contiguous_empty_like(up) : at::Tensor()};
}

void gate_with_aten(Activation activation, const at::Tensor& gate, const at::Tensor& up, const at::Tensor& h) {
  const at::Tensor activated = activate_with_aten(activation, widened(gate));
  h.copy_(up.defined() ? activated.mul(widened(up)) : activated);
}

void gate_backward_with_aten(Activation activation, const at::Tensor& dh, const at::Tensor& gate, const at::Tensor& up,
                             const GateGradients& results) {
  const at::Tensor dactivated = up.defined() ? widened(dh).mul(widened(up)) : widened(dh);
  if (results.h.defined()) gate_with_aten(activation, gate, up, results.h);
  if (results.up.defined()) gate_with_aten(activation, gate, dh, results.up);
  if (results.gate.defined()) results.gate.copy_(backpropagate_with_aten(activation, dactivated, widened(gate)));
}

namespace {

at::Tensor call_op(const at::Tensor& gate, const at::Tensor& up, std::string_view activation) {
  static const auto op = find_op<decltype(call_op)>("fusekit::gated_activation");
  return op.call(gate, up, activation);
}

at::Tensor forward_host(const at::Tensor& gate, const at::Tensor& up, std::string_view name) {
  const Activation activation = check_gated_activation(gate, up, name);
  at::Tensor h = contiguous_empty_like(gate);
  if (h.is_meta()) return h;
  record_path("cpu");
  gate_with_aten(activation, gate, up, h);
  return h;
}

at::Tensor forward_plain(const at::Tensor& gate, const at::Tensor& up, std::string_view name) {
  const Activation activation = check_gated_activation(gate, up, name);
  return narrowed_like(gate, formula::gated_activation(widened(gate), widened(up), activation));
}

TensorPair backward_host(const at::Tensor& grad, const at::Tensor& gate, const at::Tensor& up, std::string_view name,
                         std::array<bool, 2> wanted) {
  const Activation activation = check_gated_activation(gate, up, name);
  const GateGradients results = allocate_gate_gradients(grad, gate, up, wanted);
  if (!grad.is_meta()) {
    record_path("cpu");
    gate_backward_with_aten(activation, grad, gate, up, results);
  }
  return {results.gate, results.up};
}

struct GatedActivation : torch::autograd::Function<GatedActivation> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& gate, const at::Tensor& up,
                            std::string_view activation) {
    const BelowAutograd guard;
    context->save_for_backward({gate, up});
    context->saved_data["activation"] = std::string(activation);
    return call_op(gate, up, activation);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto op = find_op<decltype(backward_host)>("fusekit::_gated_activation_backward");
    const variable_list saved = context->get_saved_variables();
    const std::string_view activation = context->saved_data["activation"].toStringView();
    if (backward_needs_formula(grads)) {
      const Formula plain = [&](const variable_list& in) -> variable_list {
        return {forward_plain(in[0], in[1], activation)};
      };
      return gradients_through(plain, {saved[0], saved[1], {}}, grads);
    }
    auto [dgate, dup] =
        op.call(grads[0], saved[0], saved[1], activation, {context->needs_input_grad(0), context->needs_input_grad(1)});
    return {dgate, dup, {}};
  }
};

}  // namespace

at::Tensor gated_activation(const at::Tensor& gate, const at::Tensor& up, Activation activation) {
  return call_op(gate, up, to_string(activation));
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<call_op>(library, "gated_activation(Tensor gate, Tensor up, str activation=\"silu\") -> Tensor")
      .host<forward_host>()
      .autograd<GatedActivation, forward_plain>()
      .autocast<autocast::Promote>();
  register_internal_op<backward_host>(library,
                                      "_gated_activation_backward(Tensor grad, Tensor gate, Tensor up, str activation, "
                                      "bool[2] wanted) -> (Tensor, Tensor)");
}

}  // namespace fusekit
