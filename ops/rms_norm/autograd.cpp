#include "rms_norm/autograd.h"

#include "common/register_op.h"
#include "rms_norm/plain.h"
#include "rms_norm/rms_norm_cpu.h"

namespace fusekit {

TensorPair norm_forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& residual,
                        const NormParameters& parameters, double eps) {
  static const auto op = find_op<decltype(norm_host::forward_and_statistics)>("fusekit::_norm_and_statistics");
  const auto& [weight, bias, offset, centered] = parameters;
  const BelowAutograd guard;
  auto [y, sum, statistics] = op.call(x, residual, weight, bias, eps, offset, centered);
  context->save_for_backward(
      {residual.has_value() ? sum : x, statistics, weight.value_or(at::Tensor()), bias.value_or(at::Tensor())});
  context->saved_data["offset"] = offset;
  context->saved_data["eps"] = eps;
  if (residual.has_value()) {
    context->set_materialize_grads(false);  // an unused output must not cost a tensor of zeros
    if (!x.requires_grad() && !residual->requires_grad()) context->mark_non_differentiable({sum});
  }
  return {y, sum};
}

NormGradients norm_backward(AutogradContext* context, const variable_list& grads, bool centered) {
  static const auto op = find_op<decltype(norm_host::backward)>("fusekit::_norm_backward");
  const bool with_residual = grads.size() > 1;
  const at::Tensor& dy = grads[0];
  const at::Tensor dsum = with_residual ? grads[1] : at::Tensor();
  // Autograd numbers only the tensors that were given.
  size_t next_input = 0;
  const auto wants = [&](bool was_given) { return was_given && context->needs_input_grad(next_input++); };
  const bool wants_x = wants(true);
  const bool wants_residual = wants(with_residual);
  if (!dy.defined()) return {wants_x ? dsum : at::Tensor(), wants_residual ? dsum : at::Tensor(), {}, {}};

  const variable_list saved = context->get_saved_variables();
  const at::Tensor& input = saved[0];
  const at::Tensor& weight = saved[2];
  const at::Tensor& bias = saved[3];
  const bool wants_weight = wants(weight.defined());
  const bool wants_bias = wants(bias.defined());
  const double offset = context->saved_data["offset"].toDouble();
  if (backward_needs_formula(grads)) {
    const Formula plain = [&](const variable_list& in) -> variable_list {
      return {plain_norm(in[0], {in[1], in[2], offset, centered}, context->saved_data["eps"].toDouble())};
    };
    const variable_list found = gradients_through(plain, {input, weight, bias}, {dy});
    const at::Tensor dinput = sum_of_gradients(found[0], dsum);
    return {wants_x ? dinput : at::Tensor(), wants_residual ? dinput : at::Tensor(), found[1], found[2]};
  }
  // A residual of x's dtype has the very same gradient.
  const bool shares = wants_residual && input.scalar_type() == dy.scalar_type();
  auto [dx, dresidual, dweight, dbias] =
      op.call(dy, if_defined(dsum), input, saved[1], if_defined(weight), if_defined(bias), offset, centered,
              {wants_x || shares, wants_residual && !shares, wants_weight, wants_bias});
  return {wants_x ? dx : at::Tensor(), shares ? dx : dresidual, dweight, dbias};
}

TensorPair autocast_summands(const at::Tensor& x, const at::Tensor& residual) {
  const autocast::Promote promote(x, residual);
  return {residual.scalar_type() == at::kFloat ? x : promote.cast(x), promote.cast(residual)};
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_internal_op<norm_host::forward_and_statistics>(
      library,
      "_norm_and_statistics(Tensor x, Tensor? residual, Tensor? weight, Tensor? bias, float eps, float weight_offset, "
      "bool centered) -> (Tensor, Tensor, Tensor)");
  register_internal_op<norm_host::backward>(
      library,
      "_norm_backward(Tensor dy, Tensor? dsum, Tensor x, Tensor statistics, Tensor? weight, Tensor? bias, "
      "float weight_offset, bool centered, bool[4] wanted) -> (Tensor, Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
