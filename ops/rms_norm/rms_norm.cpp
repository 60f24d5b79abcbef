// The norms: schemas, C++ entry points, autograd and autocast.
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "rms_norm/rms_norm_cpu.h"

namespace fusekit {
namespace {

/// The norm and, with a residual, the sum. Saves what the backward needs.
TensorPair norm_forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& residual,
                        const OptionalTensor& weight, double eps, double offset) {
  static const auto op = find_op<decltype(norm_host::forward_and_scales)>("fusekit::_rms_norm_and_scales");
  const BelowAutograd guard;
  auto [y, sum, scales] = op.call(x, residual, weight, eps, offset);
  context->save_for_backward({residual.has_value() ? sum : x, weight.value_or(at::Tensor()), scales});
  context->saved_data["offset"] = offset;
  return {y, sum};
}

/// The gradients of x, of the residual and of the weight, which is the Function's tensor number `weight_index`.
variable_list norm_backward(AutogradContext* context, const at::Tensor& dy, const at::Tensor& dsum, bool wants_x,
                            bool wants_residual, size_t weight_index) {
  static const auto op = find_op<decltype(norm_host::backward)>("fusekit::_rms_norm_backward");
  const variable_list saved = context->get_saved_variables();
  const bool wants_weight = saved[1].defined() && context->needs_input_grad(weight_index);
  // A residual of x's dtype has the very same gradient.
  const bool shares = wants_residual && saved[0].scalar_type() == dy.scalar_type();
  auto [dx, dresidual, dweight] =
      op.call(dy, if_defined(dsum), saved[0], saved[2], if_defined(saved[1]), context->saved_data["offset"].toDouble(),
              {wants_x || shares, wants_residual && !shares, wants_weight});
  return {wants_x ? dx : at::Tensor(), shares ? dx : dresidual, dweight};
}

struct RmsNorm : torch::autograd::Function<RmsNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& weight, double eps,
                            double offset) {
    return std::get<0>(norm_forward(context, x, std::nullopt, weight, eps, offset));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list found = norm_backward(context, grads[0], {}, context->needs_input_grad(0), false, 1);
    return {found[0], found[2], {}, {}};
  }
};

struct AddRmsNorm : torch::autograd::Function<AddRmsNorm> {
  static variable_list forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& residual,
                               const OptionalTensor& weight, double eps, double offset) {
    auto [y, sum] = norm_forward(context, x, residual, weight, eps, offset);
    context->set_materialize_grads(false);  // an unused output must not cost a tensor of zeros
    if (!x.requires_grad() && !residual.requires_grad()) context->mark_non_differentiable({sum});
    return {y, sum};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const at::Tensor& dy = grads[0];
    const at::Tensor& dsum = grads[1];
    const bool wants_x = context->needs_input_grad(0);
    const bool wants_residual = context->needs_input_grad(1);
    if (!dy.defined()) return {wants_x ? dsum : at::Tensor(), wants_residual ? dsum : at::Tensor(), {}, {}, {}};
    const variable_list found = norm_backward(context, dy, dsum, wants_x, wants_residual, 2);
    return {found[0], found[1], found[2], {}, {}};
  }
};

/// An fp32 residual stays beside a 16-bit x. Any other pair meets at the wider dtype, as in a sum.
TensorPair add_rms_norm_autocast(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                 double eps, double offset) {
  const BelowAutocast guard;
  const autocast::Promote promote(x, residual);
  const at::Tensor cast_x = residual.scalar_type() == at::kFloat ? x : promote.cast(x);
  return add_rms_norm(cast_x, promote.cast(residual), autocast::apply(autocast::KeepFirst(cast_x), weight), eps,
                      offset);
}

}  // namespace

at::Tensor rms_norm(const at::Tensor& x, const OptionalTensor& weight, double eps, double weight_offset) {
  static const auto op = find_op<decltype(rms_norm)>("fusekit::rms_norm");
  return op.call(x, weight, eps, weight_offset);
}

void rms_norm_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps,
                  double weight_offset) {
  static const auto op = find_op<decltype(rms_norm_out)>("fusekit::rms_norm_out");
  op.call(out, x, weight, eps, weight_offset);
}

TensorPair add_rms_norm(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                        double weight_offset) {
  static const auto op = find_op<decltype(add_rms_norm)>("fusekit::add_rms_norm");
  return op.call(x, residual, weight, eps, weight_offset);
}

void add_rms_norm_(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                   double weight_offset) {
  static const auto op = find_op<decltype(add_rms_norm_)>("fusekit::add_rms_norm_");
  op.call(x, residual, weight, eps, weight_offset);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  const std::string shared = ", Tensor? weight, float eps=1e-6, *, float weight_offset=0.0) -> ";
  register_op<rms_norm>(library, "rms_norm(Tensor x" + shared + "Tensor")
      .host<norm_host::forward>()
      .autograd<RmsNorm>()
      .autocast<autocast::KeepFirst>();
  register_op<add_rms_norm>(library, "add_rms_norm(Tensor x, Tensor residual" + shared + "(Tensor, Tensor)")
      .host<norm_host::add_forward>()
      .autograd<AddRmsNorm>()
      .autocast_kernel<add_rms_norm_autocast>();
  // in_place.cpp has the other kernels of the two ops that write in place.
  register_op<rms_norm_out>(library, "rms_norm_out(Tensor(a!) out, Tensor x" + shared + "()")
      .host<norm_host::forward_out>();
  register_op<add_rms_norm_>(library, "add_rms_norm_(Tensor(a!) x, Tensor(b!) residual" + shared + "()")
      .host<norm_host::add_forward_in_place>();

  register_internal_op<norm_host::forward_and_scales>(
      library,
      "_rms_norm_and_scales(Tensor x, Tensor? residual, Tensor? weight, float eps, float weight_offset) "
      "-> (Tensor, Tensor, Tensor)");
  register_internal_op<norm_host::backward>(
      library,
      "_rms_norm_backward(Tensor dy, Tensor? dsum, Tensor x, Tensor scales, Tensor? weight, float weight_offset, "
      "bool[3] wanted) -> (Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
