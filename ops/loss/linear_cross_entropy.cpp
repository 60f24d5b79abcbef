// linear_cross_entropy: schemas, autograd and autocast.
#include <ATen/ops/full.h>
#include <ATen/ops/pow.h>

#include "common/donation.h"
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "loss/loss.h"

namespace fusekit {
namespace {

constexpr auto kHostLoss = loss_kernel<run_loss_with_aten>;
constexpr auto kHostLossBackward = loss_backward_kernel<finish_loss_with_aten>;

std::pair<at::Tensor, PendingGradients> run_chunks(const at::Tensor& x, const at::Tensor& weight,
                                                   const at::Tensor& target, const OptionalTensor& bias,
                                                   const OptionalTensor& token_weights, std::string_view reduction,
                                                   const LossOptions& options, std::array<bool, 3> wanted) {
  static const auto op = find_op<std::remove_pointer_t<decltype(kHostLoss)>>("fusekit::_linear_cross_entropy");
  return std::apply(
      [](const at::Tensor& loss, const auto&... rest) { return std::pair(loss, PendingGradients{rest...}); },
      op.call(x, weight, target, bias, token_weights, reduction, options.ignore_index, options.label_smoothing,
              options.logit_scale, options.softcap, options.z_loss, wanted));
}

/// Returns the gradients of the arguments of the two autograd Functions below.
variable_list apply_gradient(const at::Tensor& grad, const PendingGradients& pending, at::ScalarType dtype,
                             bool overwrites_dx) {
  static const auto op =
      find_op<std::remove_pointer_t<decltype(kHostLossBackward)>>("fusekit::_linear_cross_entropy_backward");
  auto [dx, dweight, dbias] =
      op.call(grad, if_defined(pending.dx), if_defined(pending.dx_scales), pending.unit, if_defined(pending.dweight),
              if_defined(pending.last_dlogits), if_defined(pending.last_x), if_defined(pending.last_live),
              if_defined(pending.dbias), dtype, overwrites_dx);
  return {dx, dweight, {}, dbias, {}, {}};
}

/// The loss of `[N, D]` in differentiable ATen calls. Here the logits do exist whole.
at::Tensor plain_loss(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                      const OptionalTensor& bias, std::string_view reduction, const LossOptions& options) {
  const BelowAutocast guard;
  const at::Tensor logits =
      formula::logits(widened(x), widened(weight), target, given(bias) ? widened(*bias) : bias, options);
  const at::Tensor losses = formula::token_losses(logits, target, options);
  if (reduction != "mean") return reduction == "sum" ? losses.sum() : losses;
  // The mask keeps the gradients at 0 when no token counts and the mean is NaN.
  const at::Tensor counts = target.ne(options.ignore_index);
  return losses.where(counts, 0).sum().div(counts.sum());
}

void save_options(AutogradContext* context, std::string_view reduction, const LossOptions& options) {
  context->saved_data["options"] = std::tuple(std::string(reduction), options.ignore_index, options.label_smoothing,
                                              options.logit_scale, options.softcap, options.z_loss);
}

std::pair<std::string, LossOptions> saved_options(AutogradContext* context) {
  const c10::ArrayRef<c10::IValue> saved = context->saved_data["options"].toTupleRef().elements();
  return {
      saved[0].toStringRef(),
      {saved[1].toInt(), saved[2].toDouble(), saved[3].toDouble(), saved[4].toOptional<double>(), saved[5].toDouble()}};
}

/// `saved` starts with x, the weight, the target and the bias.
variable_list plain_loss_backward(AutogradContext* context, const variable_list& saved, const at::Tensor& grad) {
  const Formula plain = [&](const variable_list& in) -> variable_list {
    const auto [reduction, options] = saved_options(context);
    return {plain_loss(in[0], in[1], in[2], in[3], reduction, options)};
  };
  return gradients_through(plain, {saved[0], saved[1], saved[2], saved[3], {}, {}}, {grad});
}

/// The bias is the fourth tensor, if there is one.
std::array<bool, 3> wanted_gradients(AutogradContext* context, bool has_bias) {
  return {context->needs_input_grad(0), context->needs_input_grad(1), has_bias && context->needs_input_grad(3)};
}

/// For `mean` and `sum`, the incoming gradient is one number, so the forward can compute the gradients.
struct ReducedLoss : torch::autograd::Function<ReducedLoss> {
  /// `dx` is an output so that the backward may overwrite it. The inputs are saved only for the formula.
  static variable_list forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                               const at::Tensor& target, const OptionalTensor& bias, std::string_view reduction,
                               const LossOptions& options) {
    const BelowAutograd guard;
    const auto [loss, pending] =
        run_chunks(x, weight, target, bias, std::nullopt, reduction, options,
                   {x.requires_grad(), weight.requires_grad(), given(bias) && bias->requires_grad()});
    variable_list saved = {x, weight, target, bias.value_or(at::Tensor())};
    std::ranges::move(pending.list(), std::back_inserter(saved));
    context->save_for_backward(std::move(saved));
    save_options(context, reduction, options);
    context->saved_data["dtype"] = x.scalar_type();
    context->set_materialize_grads(false);
    offer_saved_outputs(context);
    if (!pending.dx.defined()) return {loss};
    return {loss, pending.dx};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    if (!grads[0].defined()) return variable_list(6);
    if (backward_needs_formula(grads)) return plain_loss_backward(context, context->get_saved_variables(), grads[0]);
    PendingGradients pending = [](variable_list saved) -> PendingGradients {
      return {saved[4], saved[5], saved[6], saved[7], saved[8], saved[9], saved[10], saved[11]};
    }(context->get_saved_variables());
    const auto [wants_x, wants_weight, wants_bias] = wanted_gradients(context, pending.dbias.defined());
    if (!wants_x) pending.dx.reset();
    if (!wants_weight) pending.last_x.reset();
    if (!wants_bias) pending.dbias.reset();
    return apply_gradient(grads[0], pending, context->saved_data["dtype"].toScalarType(),
                          wants_x && may_overwrite(context, pending.dx));
  }
};

/// 1 for a value of 0. On a GPU, ATen's `exp2` would compile its kernel at the first call.
at::Tensor power_of_two_above(const at::Tensor& value) { return at::pow(2, value.log2().ceil().nan_to_num(0, 0, 0)); }

/// For `none`, each token has an incoming gradient of its own, so the backward computes the logits again.
struct TokenLosses : torch::autograd::Function<TokenLosses> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& target, const OptionalTensor& bias, std::string_view reduction,
                            const LossOptions& options) {
    const BelowAutograd guard;
    context->save_for_backward({x, weight, target, bias.value_or(at::Tensor())});
    save_options(context, reduction, options);
    return run_chunks(x, weight, target, bias, std::nullopt, reduction, options, {}).first;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    if (backward_needs_formula(grads)) return plain_loss_backward(context, saved, grads[0]);
    const LossOptions options = saved_options(context).second;
    // A power of two takes the size out of the incoming gradients, and puts it back after the products.
    const at::Tensor sizes =
        grads[0].detach().abs().masked_fill(saved[2].eq(options.ignore_index), 0).nan_to_num(0, 0, 0);
    const at::Tensor size =
        surely_equal(sizes.sym_numel(), 0) ? at::full({}, 1, sizes.options()) : power_of_two_above(sizes.amax());
    const PendingGradients pending = run_chunks(saved[0], saved[1], saved[2], if_defined(saved[3]), grads[0].div(size),
                                                "none", options, wanted_gradients(context, saved[3].defined()))
                                         .second;
    return apply_gradient(size, pending, saved[0].scalar_type(), pending.dx.defined() && may_overwrite(pending.dx));
  }
};

at::Tensor loss_of_any_rank(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                            const OptionalTensor& bias, std::string_view reduction, int64_t ignore_index,
                            double label_smoothing, double logit_scale, std::optional<double> softcap, double z_loss) {
  const LossOptions options{ignore_index, label_smoothing, logit_scale, softcap, z_loss};
  check_loss_tensors(x, weight, target, bias);
  const bool reduces = check_loss_options(reduction, options) != LossReduction::None;
  const at::Tensor rows = as_matrix_of_rows(x);
  const at::Tensor targets = target.reshape_symint({rows.sym_size(0)});
  at::Tensor loss;
  if (needs_formula(x, weight, bias)) {
    loss = plain_loss(rows, weight, targets, bias, reduction, options);
  } else if (!any_needs_gradient(x, weight, bias)) {
    const BelowAutograd guard;
    loss = run_chunks(rows, weight, targets, bias, std::nullopt, reduction, options, {}).first;
  } else {
    loss = reduces ? ReducedLoss::apply(rows, weight, targets, bias, reduction, options)[0]
                   : TokenLosses::apply(rows, weight, targets, bias, reduction, options);
  }
  return reduces || target.dim() == 1 ? loss : loss.view_symint(target.sym_sizes());
}

}  // namespace

at::Tensor linear_cross_entropy(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                                const OptionalTensor& bias, std::string_view reduction, int64_t ignore_index,
                                double label_smoothing, double logit_scale, std::optional<double> softcap,
                                double z_loss) {
  static const auto op = find_op<decltype(linear_cross_entropy)>("fusekit::linear_cross_entropy");
  return op.call(x, weight, target, bias, reduction, ignore_index, label_smoothing, logit_scale, softcap, z_loss);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<loss_of_any_rank>(
      library,
      "linear_cross_entropy(Tensor x, Tensor weight, Tensor target, *, Tensor? bias=None, str reduction=\"mean\", "
      "int ignore_index=-100, float label_smoothing=0.0, float logit_scale=1.0, float? softcap=None, "
      "float z_loss=0.0) -> Tensor")
      .composite()
      .autocast<autocast::Lower>();
  register_internal_op<kHostLoss>(
      library,
      "_linear_cross_entropy(Tensor x, Tensor weight, Tensor target, Tensor? bias, Tensor? token_weights, "
      "str reduction, int ignore_index, float label_smoothing, float logit_scale, float? softcap, float z_loss, "
      "bool[3] wanted) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
  register_internal_op<kHostLossBackward>(
      library,
      "_linear_cross_entropy_backward(Tensor grad, Tensor? dx, Tensor? dx_scales, Tensor unit, Tensor? dweight, "
      "Tensor? last_dlogits, Tensor? last_x, Tensor? last_live, Tensor? dbias, ScalarType dtype, bool overwrites_dx) "
      "-> (Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
