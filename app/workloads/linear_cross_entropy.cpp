#include "workloads/linear_cross_entropy.h"

#include <ATen/ops/randint.h>
#include <ATen/ops/randperm.h>

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "fusekit/ops.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

OptionalTensor bias_of(const Tensors& in) { return in.size() > 3 ? OptionalTensor(in[3]) : std::nullopt; }

std::int64_t ignored_tokens(const LossCase& loss) {
  return static_cast<std::int64_t>(loss.ignored * row_count(loss.x));
}

Generator targets(const LossCase& loss) {
  return [=](const Operand& operand, const at::Generator& engine) {
    const auto options = at::device(engine.device()).dtype(at::kLong);
    const at::Tensor classes = at::randint(loss.vocabulary, operand.shape, engine, options);
    const at::Tensor ranks = at::randperm(classes.numel(), engine, options).view_as(classes);
    return classes.masked_fill(ranks.lt(ignored_tokens(loss)), loss.options.ignore_index);
  };
}

/// A slice of the tokens gives its share of the mean.
at::Tensor reduced(const LossCase& loss, const at::Tensor& losses, const at::Tensor& target) {
  if (loss.reduction != "mean") return loss.reduction == "sum" ? losses.sum() : losses.view_as(target);
  const double tokens = row_count(loss.x);
  const bool whole = static_cast<double>(target.numel()) == tokens;
  if (!whole) return losses.sum().div(tokens - static_cast<double>(ignored_tokens(loss)));
  // The mask keeps the gradients at 0 when no token counts and the mean is NaN.
  const at::Tensor counts = target.flatten().ne(loss.options.ignore_index);
  return losses.where(counts, 0).sum().div(counts.sum());
}

Tensors reference(const LossCase& loss, const Tensors& in) {
  const at::Tensor target = in[2].flatten();
  const at::Tensor logits = formula::logits(as_matrix_of_rows(in[0]), in[1], target, bias_of(in), loss.options);
  return {reduced(loss, formula::token_losses(logits, target, loss.options), in[2])};
}

/// The baseline is what users write: 16-bit logits, and then the loss in fp32.
Tensors eager(const LossCase& loss, const Tensors& in) {
  const LossOptions& options = loss.options;
  const at::Tensor target = in[2].flatten();
  at::Tensor logits = widened(at::linear(as_matrix_of_rows(in[0]), in[1], bias_of(in)));
  if (options.logit_scale != 1) logits = logits.mul(options.logit_scale);
  if (options.softcap) logits = logits.div(*options.softcap).tanh().mul(*options.softcap);
  return {reduced(loss, formula::token_losses(logits, target, options), in[2])};
}

/// The value bounds what an error in the logits does to the loss. The slope is that of the logits' gradient with every
/// term made positive; `error_ratio` is the logits' relative error over the gradients' tolerance.
Tensors magnitude(const LossCase& loss, double error_ratio, const Tensors& in) {
  const LossOptions& options = loss.options;
  const at::Tensor target = in[2].flatten().to(at::kLong);
  const at::Tensor ignored = target.eq(options.ignore_index).unsqueeze(1);
  const at::Tensor x = as_matrix_of_rows(in[0]).masked_fill(ignored, 0);
  const OptionalTensor bias = bias_of(in);
  const at::Tensor terms = at::linear(rising_abs(x), rising_abs(in[1]), bias ? rising_abs(*bias) : at::Tensor())
                               .mul(std::abs(options.logit_scale));
  const at::Tensor logits = formula::logits(x, in[1], target, bias, options).detach();
  const at::Tensor largest =
      terms.detach().amax(1, /*keepdim=*/true).add(std::log(static_cast<double>(loss.vocabulary)) + 1);
  const at::Tensor with_z_loss = largest.mul(2 * std::abs(options.z_loss)).add(1);
  const at::Tensor slope = logits.softmax(1)
                               .mul_(with_z_loss)
                               .add_(options.label_smoothing / static_cast<double>(loss.vocabulary))
                               .scatter_(1, target.unsqueeze(1).masked_fill(ignored, 0), 1, "add")
                               .mul_(largest.mul(2 * error_ratio).add(1));
  const at::Tensor losses = with_slope_of(largest.mul(with_z_loss).mul(2), terms.mul(slope).sum(1, /*keepdim=*/true));
  return {reduced(loss, losses.masked_fill(ignored, 0).flatten(), in[2])};
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const results::Params& params = item.params;
  const double softcap = params.number("softcap");
  return loss_problem({.x = {params.integer("tokens"), params.integer("width")},
                       .vocabulary = params.integer("vocabulary"),
                       .reduction = params.text("reduction"),
                       .bias = params.flag("bias"),
                       .ignored = params.number("ignored"),
                       .options = {.label_smoothing = params.number("label_smoothing"),
                                   .logit_scale = params.number("logit_scale"),
                                   .softcap = softcap > 0 ? std::optional(softcap) : std::nullopt,
                                   .z_loss = params.number("z_loss")}},
                      parse_dtype(item.dtype));
}

std::string objection(const config::Case& item) {
  const results::Params& params = item.params;
  if (params.integer("vocabulary") == 0) return "vocabulary must be 1 or more";
  if (params.integer("tokens") == 0 && params.text("reduction") == "mean") return "a mean needs 1 token or more";
  if (params.number("ignored") < 0 || params.number("ignored") >= 1) return "ignored must be from 0 to under 1";
  const double smoothing = params.number("label_smoothing");
  if (smoothing < 0 || smoothing > 1) return "label_smoothing must be from 0 to 1";
  return params.number("softcap") < 0 ? "softcap must be positive, or 0 for none" : "";
}

config::OpSpec loss_spec() {
  using enum config::OptionType;
  return {.name = "linear_cross_entropy",
          .axes = {"tokens", "width", "vocabulary"},
          .options = {{"reduction", Enum, "mean", {"mean", "sum", "none"}},
                      {"bias", Bool, false},
                      {"ignored", Float, 0.0},
                      {"label_smoothing", Float, 0.0},
                      {"logit_scale", Float, 1.0},
                      {"softcap", Float, 0.0},
                      {"z_loss", Float, 0.0}},
          .passes = {"fwd+bwd", "fwd"},  // for a mean or a sum, the forward does most of the backward's work
          .objection = objection};
}

const RegisterWorkload kRegistered({loss_spec(), describe});

}  // namespace

Problem loss_problem(const LossCase& loss, at::ScalarType dtype) {
  const double tokens = row_count(loss.x);
  const double counted = tokens - static_cast<double>(ignored_tokens(loss));
  const auto vocabulary = static_cast<double>(loss.vocabulary);
  const double width = std::max(static_cast<double>(loss.x.back()), 1.0);
  const double divisor = loss.reduction == "mean" ? std::max(counted, 1.0) : 1;
  const double loss_scale = dtype == at::kHalf ? divisor : 1;  // as in fp16 training, or the baseline would underflow
  const double share = std::abs(loss.options.logit_scale) * loss_scale / divisor;
  const std::optional<std::int64_t> slice_dim = longest_dim_besides(loss.x, std::ssize(loss.x) - 1);
  const Operand x{.shape = loss.x, .dtype = dtype, .slice_dim = slice_dim};
  const Operand weight{.shape = {loss.vocabulary, loss.x.back()}, .dtype = dtype, .deviation = 1 / std::sqrt(width)};
  const Operand target{.shape = {loss.x.begin(), loss.x.end() - 1},
                       .dtype = loss.target_dtype,
                       .slice_dim = slice_dim,
                       .name = "target",
                       .generator = targets(loss)};
  Operand result{.shape = {}, .dtype = at::toOpMathType(dtype), .mean = loss_scale, .deviation = loss_scale / 4};
  if (loss.reduction == "none") result = {.shape = target.shape, .dtype = result.dtype, .slice_dim = slice_dim};

  const Function fused = [loss](const Tensors& in) -> Tensors {
    const LossOptions& o = loss.options;
    return {linear_cross_entropy(in[0], in[1], in[2], bias_of(in), loss.reduction, o.ignore_index, o.label_smoothing,
                                 o.logit_scale, o.softcap, o.z_loss)};
  };
  const double longest_sum = std::max({tokens, vocabulary, width});
  // The exponentials, their rescaled form or the scaled x, and dx before the incoming gradient are each rounded.
  const Tolerance tolerance{.forward = arithmetic_error(dtype, longest_sum),
                            .backward = arithmetic_error(dtype, longest_sum) + 3 * unit_roundoff(dtype),
                            .norm_is_meaningful = loss.vocabulary >= 8 && tokens >= 8 && width >= 8};
  const double flops = 2 * counted * width * vocabulary;
  // A row of the weight's gradient is large or tiny, as a token has it for its target or none has.
  Problem problem{
      .inputs = {x.as("x", share * weight.deviation), weight.as("weight", 2 * share), target},
      .outputs = {result.as("the loss", 1)},
      .providers = {{"fused", fused}, baseline("torch", std::bind_front(eager, loss), "ATen")},
      .reference = std::bind_front(reference, loss),
      .magnitude = std::bind_front(magnitude, loss, tolerance.forward / tolerance.backward),
      .tolerance = tolerance,
      .largest_intermediate = tokens * vocabulary,
      .longest_sum = longest_sum,
      .backward_bytes = 2 * (x.bytes() + weight.bytes()),
      .forward_flops = flops,
      .backward_flops = 2 * flops,
      .arguments = {{"softcap", loss.options.softcap}},
  };
  if (loss.bias) problem.inputs.push_back(Operand{.shape = {loss.vocabulary}, .dtype = dtype}.as("bias", 2 * share));
  return problem;
}

}  // namespace fusekit::app
