// linear_cross_entropy in plain ATen: the CPU path's loss, and in fp64 the reference for everything else.
#pragma once

#include <ATen/core/Reduction.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>

#include <optional>

namespace fusekit {

/// The arguments of linear_cross_entropy that shape one token's loss.
struct LossOptions {
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  double logit_scale = 1;
  std::optional<double> softcap = std::nullopt;
  double z_loss = 0;
};

namespace formula {

/// `x` is `[N, D]`. An ignored token's row is zeroed, so that even a NaN there adds nothing to a gradient.
inline at::Tensor logits(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                         const std::optional<at::Tensor>& bias, const LossOptions& options) {
  const at::Tensor ignored = target.eq(options.ignore_index).unsqueeze(1);
  const at::Tensor z = at::linear(x.masked_fill(ignored, 0), weight, bias).mul(options.logit_scale);
  return (options.softcap ? z.div(*options.softcap).tanh().mul(*options.softcap) : z).masked_fill(ignored, 0);
}

inline at::Tensor token_losses(const at::Tensor& logits, const at::Tensor& target, const LossOptions& options) {
  at::Tensor losses = at::cross_entropy_loss(logits, target.to(at::kLong), {}, at::Reduction::None,
                                             options.ignore_index, options.label_smoothing);
  if (options.z_loss == 0) return losses;
  return losses.add(logits.logsumexp(1).square().masked_fill(target.eq(options.ignore_index), 0), options.z_loss);
}

}  // namespace formula
}  // namespace fusekit
