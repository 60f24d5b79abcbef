// The two internal ops under linear_cross_entropy.
//
// The first op computes the loss a chunk of tokens at a time, and with it the gradients, as far as they do not depend
// on the incoming gradient. The second op applies the incoming gradient. The last chunk's wgrad waits for the second
// op: that product's epilogue then adds, scales and rounds the weight's gradient, which saves a pass over an fp32 copy.
#pragma once

#include <array>
#include <string_view>

#include "common/tensors.h"
#include "loss/formula.h"

namespace fusekit {

enum class LossReduction { None, Sum, Mean };

/// `x` is `[N, D]` and `target` is `[N]`.
struct LossInputs {
  at::Tensor x;
  at::Tensor weight;
  at::Tensor target;
  at::Tensor bias;
  at::Tensor token_weights;  ///< `[N]`, at most 1 in size if finite: a factor on each token's gradient
  LossReduction reduction;
  LossOptions options;
};

/// The gradients before the incoming gradient. What no wanted gradient needs is undefined.
struct PendingGradients {
  at::Tensor dx;         ///< `[N, D]`; a row is unwritten where its scale is 0
  at::Tensor dx_scales;  ///< `[N]`: a factor on each row of `dx`

  at::Tensor unit;          ///< a factor on all that follows
  at::Tensor dweight;       ///< `[V, D]`, from all chunks but the last; undefined if there is one chunk
  at::Tensor last_dlogits;  ///< `[rows, V]`. With `last_x`, the operands of the last chunk's wgrad.
  at::Tensor last_x;
  at::Tensor last_live;  ///< int32 `[1]`: the rows of those operands that count
  at::Tensor dbias;      ///< `[V]`

  [[nodiscard]] std::vector<at::Tensor> list() const {
    return {dx, dx_scales, unit, dweight, last_dlogits, last_x, last_live, dbias};
  }
};

/// The loss, and then PendingGradients in its order.
using LossResults = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor,
                               at::Tensor, at::Tensor>;

/// What the first op works in. `pending.last_dlogits` and `last_x` serve every chunk in turn.
struct LossWork {
  /// `wanted` names the gradients of x, the weight and the bias.
  LossWork(const LossInputs& inputs, std::array<bool, 3> wanted);

  /// The first op's results, once every chunk is done. `count` is the number of tokens that count.
  [[nodiscard]] LossResults results(const LossInputs& inputs, const at::Tensor& count) const;

  std::array<bool, 3> wanted;
  bool stores_tanh;  ///< label smoothing under a soft cap needs each logit's slope by itself
  c10::SymInt chunk_rows;
  c10::SymInt last_rows;
  at::Tensor token_losses;
  PendingGradients pending;
};

LossReduction check_loss_options(std::string_view reduction, const LossOptions& options);

void check_loss_tensors(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                        const OptionalTensor& bias);

/// The first op's kernel for one device. `kRun` fills a LossWork, and returns the number of tokens that count.
template <at::Tensor (*kRun)(const LossInputs&, const LossWork&)>
LossResults loss_kernel(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                        const OptionalTensor& bias, const OptionalTensor& token_weights, std::string_view reduction,
                        int64_t ignore_index, double label_smoothing, double logit_scale, std::optional<double> softcap,
                        double z_loss, std::array<bool, 3> wanted) {
  const LossOptions options{ignore_index, label_smoothing, logit_scale, softcap, z_loss};
  check_loss_tensors(x, weight, target, bias);
  const LossInputs inputs{x,
                          weight,
                          target,
                          bias.value_or(at::Tensor()),
                          token_weights.value_or(at::Tensor()),
                          check_loss_options(reduction, options),
                          options};
  const LossWork work(inputs, wanted);
  return work.results(inputs, kRun(inputs, work));
}

/// The second op's kernel for one device. `kRun` fills the gradients of x and of the weight, where they are defined.
template <void (*kRun)(const at::Tensor& grad, const PendingGradients&, const at::Tensor& dx,
                       const at::Tensor& dweight)>
TensorTriple loss_backward_kernel(const at::Tensor& grad, const OptionalTensor& dx, const OptionalTensor& dx_scales,
                                  const at::Tensor& unit, const OptionalTensor& dweight,
                                  const OptionalTensor& last_dlogits, const OptionalTensor& last_x,
                                  const OptionalTensor& last_live, const OptionalTensor& dbias, at::ScalarType dtype,
                                  bool overwrites_dx) {
  const auto tensor = [](const OptionalTensor& optional) { return optional.value_or(at::Tensor()); };
  const PendingGradients pending{tensor(dx),     tensor(dx_scales), unit,         tensor(dweight), tensor(last_dlogits),
                                 tensor(last_x), tensor(last_live), tensor(dbias)};
  at::Tensor x_gradient = pending.dx;
  if (given(dx) && !overwrites_dx) x_gradient = contiguous_empty_like(pending.dx);
  at::Tensor weight_gradient;
  if (given(last_x)) {
    weight_gradient =
        at::empty_symint({pending.last_dlogits.sym_size(1), pending.last_x.sym_size(1)}, pending.last_x.options());
  }
  kRun(grad, pending, x_gradient, weight_gradient);
  return {x_gradient, weight_gradient, given(dbias) ? pending.dbias.mul(grad.mul(unit)).to(dtype) : at::Tensor()};
}

at::Tensor run_loss_with_aten(const LossInputs& inputs, const LossWork& work);

void finish_loss_with_aten(const at::Tensor& grad, const PendingGradients& pending, const at::Tensor& dx,
                           const at::Tensor& dweight);

}  // namespace fusekit
