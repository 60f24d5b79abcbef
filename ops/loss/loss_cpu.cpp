// linear_cross_entropy through ATen, a block of tokens at a time.
#include <ATen/ops/zeros_like.h>

#include <bit>

#include "common/checks.h"
#include "common/dispatch.h"
#include "common/record_path.h"
#include "loss/loss.h"
#include "loss/segments.h"

namespace fusekit {
namespace {

/// Returns whether each token counts.
at::Tensor check_targets(const at::Tensor& target, int64_t vocabulary, int64_t ignore_index) {
  at::Tensor counts = target.to(at::kLong).ne(ignore_index);
  const at::Tensor wrong = target.masked_select(target.lt(0).logical_or(target.ge(vocabulary)).logical_and(counts));
  if (wrong.numel() > 0) {
    Checks("linear_cross_entropy")
        .that(false, "target must be from 0 to ", vocabulary - 1, " or ignore_index, ", ignore_index, ", got ",
              wrong[0].item<int64_t>());
  }
  return counts;
}

/// The gradient of each token's loss with respect to its logits before the cap. `target` is `[N, 1]` and in range.
at::Tensor logits_gradient(const at::Tensor& logits, const at::Tensor& target, const LossOptions& options) {
  at::Tensor gradient = logits.softmax(1);
  if (options.z_loss != 0) gradient.mul_(logits.logsumexp(1, /*keepdim=*/true).mul(2 * options.z_loss).add(1));
  gradient.scatter_(1, target, gradient.gather(1, target).sub(1 - options.label_smoothing));
  gradient.sub_(options.label_smoothing / static_cast<double>(logits.size(1)));
  if (options.softcap) gradient.mul_(logits.div(*options.softcap).square().neg().add(1));
  return gradient;
}

/// The largest power of two that `values` do not fall short of; 1 for 0 and for what is not finite.
at::Tensor power_of_two_below(const at::Tensor& values) { return values.log2().floor().nan_to_num(0, 0, 0).exp2(); }

/// Leaves the gradients of the tokens from `first` on in `work`, in the form that the GPU's kernels leave them.
void keep_gradients(const LossInputs& inputs, const LossWork& work, int64_t first, const at::Tensor& dlogits,
                    const at::Tensor& x, const at::Tensor& weight, const at::Tensor& counts) {
  const PendingGradients& pending = work.pending;
  const bool fp16 = inputs.x.scalar_type() == at::kHalf;
  const auto part = [&](const at::Tensor& all, int64_t start) { return all.narrow(0, start, x.size(0)); };
  if (pending.dx.defined()) {
    const at::Tensor dx = dlogits.mm(weight).mul_(pending.unit);
    at::Tensor scales = counts.to(dx.scalar_type());
    if (fp16 && dx.size(1) > 0) scales.mul_(power_of_two_below(dx.abs().amax(1)).div(gradient_headroom(fp16)));
    part(pending.dx, first).copy_(dx.div(scales.unsqueeze(1)));
    part(pending.dx_scales, first).copy_(scales);
  }
  if (pending.dbias.defined()) pending.dbias.add_(dlogits.sum(0));
  if (!work.wanted[1]) return;
  if (const int64_t row = first - (inputs.x.size(0) - work.last_rows.expect_int()); row < 0) {
    pending.dweight.addmm_(dlogits.t(), x);
  } else {
    // z-loss can take a gradient past fp16's headroom.
    const at::Tensor excess = power_of_two_below(dlogits.abs().amax(1, true).div(gradient_headroom(fp16))).clamp_min(1);
    part(pending.last_dlogits, row).copy_(dlogits.div(excess));
    part(pending.last_x, row).copy_(x.mul(excess));
  }
}

}  // namespace

at::Tensor run_loss_with_aten(const LossInputs& inputs, const LossWork& work) {
  const PendingGradients& pending = work.pending;
  if (inputs.x.is_meta()) return pending.unit;
  record_path("cpu");
  const BelowAutocast guard;
  const LossOptions& options = inputs.options;
  const int64_t tokens = inputs.x.size(0);
  const int64_t vocabulary = inputs.weight.size(0);
  const at::Tensor all_counts = check_targets(inputs.target, vocabulary, options.ignore_index);
  const at::Tensor count = all_counts.sum();

  const double headroom = gradient_headroom(inputs.x.scalar_type() == at::kHalf);
  const double divisor = inputs.reduction == LossReduction::Mean ? std::max(count.item<double>(), 1.0) : 1.0;
  pending.unit.fill_(options.logit_scale / headroom / divisor);
  pending.last_live.fill_(work.last_rows.expect_int());
  for (const at::Tensor& sum : {pending.dweight, pending.dbias}) {
    if (sum.defined()) sum.zero_();
  }

  // A power of two, so that no block straddles two chunks.
  constexpr int64_t kBlockLogits = int64_t{1} << 22;
  const auto block = static_cast<int64_t>(std::bit_floor(
      static_cast<uint64_t>(std::max<int64_t>(std::min(kBlockLogits / vocabulary, work.chunk_rows.expect_int()), 1))));
  const at::Tensor weight = widened(inputs.weight);
  const OptionalTensor bias = inputs.bias.defined() ? OptionalTensor(widened(inputs.bias)) : std::nullopt;
  for (int64_t first = 0; first < tokens; first += block) {
    const auto part = [&](const at::Tensor& all) { return all.narrow(0, first, std::min(block, tokens - first)); };
    const at::Tensor target = part(inputs.target).to(at::kLong);
    const at::Tensor ignored = part(all_counts).logical_not().unsqueeze(1);
    const at::Tensor x = widened(part(inputs.x)).masked_fill(ignored, 0);
    const at::Tensor logits = formula::logits(x, weight, target, bias, options);
    part(work.token_losses).copy_(formula::token_losses(logits, target, options));
    if (!pending.last_dlogits.defined()) continue;

    at::Tensor dlogits = logits_gradient(logits, target.unsqueeze(1).masked_fill(ignored, 0), options).mul_(headroom);
    if (inputs.token_weights.defined()) dlogits.mul_(part(inputs.token_weights).unsqueeze(1));
    keep_gradients(inputs, work, first, dlogits.masked_fill_(ignored, 0), x, weight, part(all_counts));
  }
  return count;
}

void finish_loss_with_aten(const at::Tensor& grad, const PendingGradients& pending, const at::Tensor& dx,
                           const at::Tensor& dweight) {
  if (grad.is_meta()) return;
  record_path("cpu");
  const BelowAutocast guard;
  if (dx.defined()) {
    const at::Tensor scales = pending.dx_scales.unsqueeze(1);
    dx.copy_(widened(pending.dx).mul(scales).mul_(grad).masked_fill_(scales.eq(0), 0));
  }
  if (!dweight.defined()) return;
  constexpr int64_t kBlockLogits = int64_t{1} << 22;
  const int64_t block = std::max<int64_t>(kBlockLogits / dweight.size(0), 1);
  const at::Tensor total =
      pending.dweight.defined() ? pending.dweight.clone() : at::zeros_like(dweight, grad.scalar_type());
  for (int64_t first = 0; first < pending.last_x.size(0); first += block) {
    const auto part = [&](const at::Tensor& all) { return widened(all.slice(0, first, first + block)); };
    total.addmm_(part(pending.last_dlogits).t(), part(pending.last_x));
  }
  dweight.copy_(total.mul_(grad.mul(pending.unit)));
}

}  // namespace fusekit
