// The checks of linear_cross_entropy, and the memory that it works in on any device.
#include <cmath>

#include "common/checks.h"
#include "loss/chunks.h"
#include "loss/loss.h"

namespace fusekit {
namespace {

constexpr Checks kLossChecks("linear_cross_entropy");

}  // namespace

LossReduction check_loss_options(std::string_view reduction, const LossOptions& options) {
  kLossChecks.that(options.label_smoothing >= 0 && options.label_smoothing <= 1,
                   "label_smoothing must be from 0 to 1, got ", options.label_smoothing);
  kLossChecks.that(std::isfinite(options.logit_scale), "logit_scale must be finite, got ", options.logit_scale);
  const double softcap = options.softcap.value_or(1);
  kLossChecks.that(softcap > 0 && std::isfinite(softcap), "softcap must be positive and finite, got ", softcap);
  kLossChecks.that(std::isfinite(options.z_loss), "z_loss must be finite, got ", options.z_loss);
  if (reduction == "mean") return LossReduction::Mean;
  if (reduction == "sum") return LossReduction::Sum;
  kLossChecks.that(reduction == "none", "reduction must be mean, sum or none; got \"", reduction, "\"");
  return LossReduction::None;
}

void check_loss_tensors(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                        const OptionalTensor& bias) {
  kLossChecks.floating({"x", x});
  kLossChecks.min_rank({"x", x}, 1);
  kLossChecks.projection({"weight", weight}, {"bias", bias.value_or(at::Tensor())}, {"x", x});
  kLossChecks.that(weight.sym_size(0) > 0, "weight must have a row for each class, got shape ", weight.sym_sizes());
  kLossChecks.same_device({"target", target}, {"x", x});
  kLossChecks.that(target.scalar_type() == at::kLong || target.scalar_type() == at::kInt,
                   "target must have dtype int64 or int32, got ", dtype_name(target.scalar_type()));
  kLossChecks.shape({"target", target}, x.sym_sizes().slice(0, x.dim() - 1));
}

LossWork::LossWork(const LossInputs& inputs, std::array<bool, 3> wanted_gradients)
    : wanted(wanted_gradients), stores_tanh(inputs.options.softcap && inputs.options.label_smoothing > 0) {
  const auto [wants_x, wants_weight, wants_bias] = wanted;
  const c10::SymInt tokens = inputs.x.sym_size(0);
  const int64_t width = inputs.x.sym_size(1).guard_int(__FILE__, __LINE__);
  const int64_t vocabulary = inputs.weight.sym_size(0).guard_int(__FILE__, __LINE__);
  const ChunkPlan chunks = plan_chunks(width, vocabulary, inputs.x.element_size(), stores_tanh ? 2 : 1);
  const bool one_chunk = tokens <= (wants_weight ? chunks.most_in_one : chunks.rows);
  chunk_rows = one_chunk ? tokens : chunks.rows;
  last_rows = one_chunk ? tokens : (tokens - 1) % chunks.rows + 1;

  const at::TensorOptions narrow = inputs.x.options();
  const at::TensorOptions wide = narrow.dtype(at::toOpMathType(inputs.x.scalar_type()));
  token_losses = at::empty_symint({tokens}, wide);
  pending.unit = at::empty({}, wide);
  pending.last_x = empty_padded(chunk_rows, width, kWidthMultiple, narrow);
  pending.last_live = at::empty({1}, narrow.dtype(at::kInt));
  if (wants_x || wants_weight || wants_bias) {
    pending.last_dlogits = empty_padded(chunk_rows, vocabulary, kLogitsMultiple, narrow);
  }
  if (wants_x) {
    pending.dx = contiguous_empty_like(inputs.x);
    pending.dx_scales = at::empty_symint({tokens}, wide);
  }
  if (wants_weight && !one_chunk) pending.dweight = empty_padded(vocabulary, width, kWidthMultiple, wide);
  if (wants_bias) pending.dbias = at::empty({vocabulary}, wide);
}

LossResults LossWork::results(const LossInputs& inputs, const at::Tensor& count) const {
  at::Tensor loss = inputs.reduction == LossReduction::None ? token_losses : token_losses.sum();
  if (inputs.reduction == LossReduction::Mean) loss.div_(count);
  const auto last = [&](const at::Tensor& operand) {
    return wanted[1] ? operand.narrow_symint(0, 0, last_rows) : at::Tensor();
  };
  return {loss,
          pending.dx,
          pending.dx_scales,
          pending.unit,
          pending.dweight,
          last(pending.last_dlogits),
          last(pending.last_x),
          wanted[1] ? pending.last_live : at::Tensor(),
          pending.dbias};
}

}  // namespace fusekit
