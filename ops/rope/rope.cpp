// rope: the schema, the C++ entry point, autograd and autocast.
#include "rope/rope.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "common/register_op.h"
#include "fusekit/ops.h"
#include "rms_norm/plain.h"

namespace fusekit {
namespace {

/// One side in differentiable ATen calls.
at::Tensor plain_turn(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin, bool interleaved,
                      const OptionalTensor& weight, double eps) {
  const at::Tensor x = given(weight) ? plain_norm(heads, NormParameters::rms(weight, 0), eps) : widened(heads);
  const c10::SymInt pairs = cos.sym_size(-1);
  const auto member = [&](int64_t which) {
    return interleaved ? x.slice_symint(-1, which, pairs * 2, 2) : x.narrow_symint(-1, pairs * which, pairs);
  };
  const at::Tensor cosine = cos.detach().to(x.scalar_type()).unsqueeze(-2);
  const at::Tensor sine = sin.detach().to(x.scalar_type()).unsqueeze(-2);
  const at::Tensor first = member(0).mul(cosine).sub(member(1).mul(sine));
  const at::Tensor second = member(1).mul(cosine).add(member(0).mul(sine));
  const at::Tensor turned = at::stack({first, second}, interleaved ? -1 : -2).flatten(-2);
  return narrowed_like(heads, at::cat({turned, x.slice_symint(-1, pairs * 2)}, -1));
}

TensorPair plain_rope(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                      bool interleaved, const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight,
                      double eps) {
  check_rope(q, k, cos, sin, q_norm_weight, k_norm_weight, eps);
  return {plain_turn(q, cos, sin, interleaved, q_norm_weight, eps),
          plain_turn(k, cos, sin, interleaved, k_norm_weight, eps)};
}

struct Rope : torch::autograd::Function<Rope> {
  enum Saved : std::uint8_t { kQ, kK, kCos, kSin, kQWeight, kKWeight };

  static variable_list forward(AutogradContext* context, const at::Tensor& q, const at::Tensor& k,
                               const at::Tensor& cos, const at::Tensor& sin, bool interleaved,
                               const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight, double eps) {
    const BelowAutograd guard;
    auto [q_turned, k_turned] = rope(q, k, cos, sin, interleaved, q_norm_weight, k_norm_weight, eps);
    const auto has_gradient = [](const at::Tensor& x, const OptionalTensor& weight) {
      return x.requires_grad() || (given(weight) && weight->requires_grad());
    };
    const bool q_has_gradient = has_gradient(q, q_norm_weight);
    const bool k_has_gradient = has_gradient(k, k_norm_weight);
    variable_list constants;
    if (!q_has_gradient) constants.push_back(q_turned);
    if (!k_has_gradient) constants.push_back(k_turned);
    context->mark_non_differentiable(constants);
    context->set_materialize_grads(false);  // an unused output must not cost a tensor of zeros
    // A turn is linear, so only a norm needs its input again.
    context->save_for_backward({q_has_gradient && given(q_norm_weight) ? q : at::Tensor(),
                                k_has_gradient && given(k_norm_weight) ? k : at::Tensor(), cos, sin,
                                q_norm_weight.value_or(at::Tensor()), k_norm_weight.value_or(at::Tensor())});
    context->saved_data["interleaved"] = interleaved;
    context->saved_data["eps"] = eps;
    return {q_turned, k_turned};
  }

  /// The gradients of one side's heads and norm weight.
  static variable_list plain_backward(AutogradContext* context, const variable_list& saved, const at::Tensor& dy,
                                      Saved side) {
    if (!dy.defined()) return variable_list(2);
    const Formula plain = [&](const variable_list& in) -> variable_list {
      return {plain_turn(in[0], saved[kCos], saved[kSin], context->saved_data["interleaved"].toBool(), in[1],
                         context->saved_data["eps"].toDouble())};
    };
    // Without a norm the heads were not saved, and any heads have the same gradient.
    const at::Tensor heads =
        saved[side].defined() ? saved[side] : at::zeros_symint(dy.sym_sizes(), dy.options()).requires_grad_();
    return gradients_through(plain, {heads, saved[side == kQ ? kQWeight : kKWeight]}, {dy});
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto op = find_op<decltype(rope_host::backward)>("fusekit::_rope_backward");
    const variable_list saved = context->get_saved_variables();
    if (backward_needs_formula(grads)) {
      const variable_list of_q = plain_backward(context, saved, grads[kQ], kQ);
      const variable_list of_k = plain_backward(context, saved, grads[kK], kK);
      return {of_q[0], of_k[0], {}, {}, {}, of_q[1], of_k[1], {}};
    }
    // Autograd numbers only the tensors that were given.
    const size_t k_weight_index = saved[kQWeight].defined() ? kKWeight : kQWeight;
    const auto wants = [&](Saved side, size_t index) {
      return grads[side].defined() && context->needs_input_grad(index);
    };
    auto [dq, dk, dq_weight, dk_weight] =
        op.call(if_defined(grads[kQ]), if_defined(grads[kK]), if_defined(saved[kQ]), if_defined(saved[kK]), saved[kCos],
                saved[kSin], context->saved_data["interleaved"].toBool(), if_defined(saved[kQWeight]),
                if_defined(saved[kKWeight]), context->saved_data["eps"].toDouble(),
                {wants(kQ, kQ), wants(kK, kK), saved[kQWeight].defined() && wants(kQ, kQWeight),
                 saved[kKWeight].defined() && wants(kK, k_weight_index)});
    return {dq, dk, {}, {}, {}, dq_weight, dk_weight, {}};
  }
};

/// q and k meet at the wider of their dtypes. Angles and weights of that dtype or of fp32 stay as they are.
TensorPair rope_autocast(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                         bool interleaved, const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight,
                         double eps) {
  const BelowAutocast guard;
  const autocast::Promote promote(q, k);
  const at::Tensor cast_q = promote.cast(q);
  const autocast::KeepFirst keep(cast_q);
  return rope(cast_q, promote.cast(k), keep.cast(cos), keep.cast(sin), interleaved,
              autocast::apply(keep, q_norm_weight), autocast::apply(keep, k_norm_weight), eps);
}

}  // namespace

TensorPair rope(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                bool interleaved, const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight,
                double eps) {
  static const auto op = find_op<decltype(rope)>("fusekit::rope");
  return op.call(q, k, cos, sin, interleaved, q_norm_weight, k_norm_weight, eps);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<rope>(library,
                    "rope(Tensor q, Tensor k, Tensor cos, Tensor sin, *, bool interleaved=False, "
                    "Tensor? q_norm_weight=None, Tensor? k_norm_weight=None, float eps=1e-6) -> (Tensor, Tensor)")
      .host<rope_host::forward>()
      .autograd<Rope, plain_rope>()
      .autocast_kernel<rope_autocast>();
  register_internal_op<rope_host::backward>(
      library,
      "_rope_backward(Tensor? q_dy, Tensor? k_dy, Tensor? q, Tensor? k, Tensor cos, Tensor sin, bool interleaved, "
      "Tensor? q_norm_weight, Tensor? k_norm_weight, float eps, bool[4] wanted) -> (Tensor, Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
