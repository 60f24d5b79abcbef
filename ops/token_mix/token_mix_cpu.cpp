// token_mix's checks, and its kernels for the CPU and for Meta tensors.
#include <ATen/ops/zeros_like.h>

#include <algorithm>

#include "common/column_sums.h"
#include "common/cu_seqlens.h"
#include "common/record_path.h"
#include "token_mix/plan.h"
#include "token_mix/token_mix.h"

namespace fusekit::shift {
namespace {

constexpr Checks kChecks("token_mix");

/// Calls `body(index, begin, end)` for each packed sequence that has tokens, or once for a whole batch.
template <typename Body>
void for_each_sequence(const at::Tensor& x, const OptionalTensor& cu_seqlens, Body&& body) {
  const std::vector<int64_t> offsets = read_offsets(kChecks, cu_seqlens.value_or(at::Tensor()), x.size(1));
  for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
    if (offsets[i] < offsets[i + 1]) body(i, offsets[i], offsets[i + 1]);
  }
}

/// `shifted - x` for the tokens of one sequence or batch, in the type of the arithmetic.
at::Tensor step_back(const at::Tensor& tokens, const OptionalTensor& previous, int64_t index) {
  const at::Tensor shifted = widened(tokens).roll(1, 1);
  const at::Tensor first = shifted.select(1, 0);
  given(previous) ? first.copy_(previous->narrow(0, index, tokens.size(0))) : first.zero_();
  return shifted.sub_(tokens);
}

}  // namespace

void check(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
           const OptionalTensor& cu_seqlens) {
  constexpr std::array<const char*, kMostMixes> kNames = {"mixes[0]", "mixes[1]", "mixes[2]", "mixes[3]",
                                                          "mixes[4]", "mixes[5]", "mixes[6]", "mixes[7]"};
  kChecks.floating({"x", x});
  kChecks.rank({"x", x}, 3);
  kChecks.that(!mixes.empty() && mixes.size() <= kMostMixes, "mixes must hold 1 to ", kMostMixes, " tensors, got ",
               mixes.size());
  const c10::SymInt width = x.sym_size(2);
  for (size_t i = 0; i < mixes.size(); ++i) {
    const Argument mix{kNames.at(i), mixes[i]};
    kChecks.same_device(mix, {"x", x});
    kChecks.same_dtype_or_fp32(mix, {"x", x});
    mix.tensor.dim() == 3 ? kChecks.shape(mix, {1, 1, width}) : kChecks.shape(mix, {width});
  }
  const c10::SymInt sequences = checked_sequence_count(kChecks, cu_seqlens.value_or(at::Tensor()), {"x", x});
  if (!given(previous)) return;
  kChecks.same_device({"previous", *previous}, {"x", x});
  kChecks.same_dtype({"previous", *previous}, {"x", x});
  kChecks.shape({"previous", *previous}, {sequences, width});
}

Gradients::Gradients(at::TensorList grads, at::TensorList given_mixes, const OptionalTensor& given_x,
                     const OptionalTensor& given_previous, const OptionalTensor& cu_seqlens,
                     std::array<bool, 3> wanted) {
  constexpr Checks kBackward("_token_mix_backward");
  const auto [wants_x, wants_mixes, wants_previous] = wanted;
  kBackward.that(!grads.empty() && grads.size() == given_mixes.size(), "grads must hold a tensor for each mix");
  kBackward.that(given(given_x) || !wants_mixes, "the gradients of the mixes need x");
  const Argument model{"grads[0]", grads[0]};
  check(model.tensor, given_mixes, given_previous, cu_seqlens);
  for (const at::Tensor& grad : grads) kBackward.alike({"grads", grad}, model);
  if (given(given_x)) kBackward.alike({"x", *given_x}, model);

  const at::TensorOptions options = model.tensor.options();
  const c10::SymInt width = model.tensor.sym_size(2);
  if (wants_x) x = contiguous_empty_like(model.tensor);
  if (wants_mixes) {
    at::ScalarType dtype = given_mixes[0].scalar_type();
    for (const at::Tensor& mix : given_mixes) dtype = c10::promoteTypes(dtype, mix.scalar_type());
    constexpr int64_t kMultiple = ColumnSums{.width = 1}.pitch();
    const c10::SymInt pitch = (width + (kMultiple - 1)) / kMultiple * kMultiple;
    mixes = at::empty_symint({std::ssize(grads), pitch}, options.dtype(dtype));
  }
  if (wants_previous) {
    const c10::SymInt sequences = checked_sequence_count(kBackward, cu_seqlens.value_or(at::Tensor()), model);
    previous = at::empty_symint({sequences, width}, options);
  }
}

std::vector<at::Tensor> forward_host(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                     const OptionalTensor& cu_seqlens) {
  check(x, mixes, previous, cu_seqlens);
  std::vector<at::Tensor> outputs(mixes.size());
  std::ranges::generate(outputs, [&] { return contiguous_empty_like(x); });
  if (x.is_meta()) return outputs;

  record_path("cpu");
  for (const at::Tensor& output : outputs) output.zero_();
  for_each_sequence(x, cu_seqlens, [&](int64_t index, int64_t begin, int64_t end) {
    const at::Tensor tokens = x.slice(1, begin, end);
    const at::Tensor step = step_back(tokens, previous, index);
    for (size_t i = 0; i < mixes.size(); ++i) outputs[i].slice(1, begin, end).copy_(step.mul(mixes[i]).add_(tokens));
  });
  return outputs;
}

TensorTriple backward_host(at::TensorList grads, at::TensorList mixes, const OptionalTensor& x,
                           const OptionalTensor& previous, const OptionalTensor& cu_seqlens,
                           std::array<bool, 3> wanted) {
  const Gradients d(grads, mixes, x, previous, cu_seqlens, wanted);
  if (grads[0].is_meta()) return {d.x, d.mixes, d.previous};

  record_path("cpu");
  for (const at::Tensor& gradient : {d.x, d.mixes, d.previous}) {
    if (gradient.defined()) gradient.zero_();
  }
  const at::Tensor dmixes = d.mixes.defined() ? at::zeros_like(widened(d.mixes)) : at::Tensor();
  for_each_sequence(grads[0], cu_seqlens, [&](int64_t index, int64_t begin, int64_t end) {
    const auto part = [&](const at::Tensor& tensor) { return widened(tensor.slice(1, begin, end)); };
    const at::Tensor step = dmixes.defined() ? step_back(part(*x), previous, index) : at::Tensor();
    const at::Tensor dx = at::zeros_like(part(grads[0]));
    const at::Tensor dshifted = at::zeros_like(dx);
    for (int64_t i = 0; i < std::ssize(grads); ++i) {
      const at::Tensor grad = part(grads[i]);
      dx.add_(grad);
      dshifted.addcmul_(grad, mixes[i]);
      if (dmixes.defined()) dmixes[i].narrow(0, 0, grad.size(2)).add_(grad.mul(step).sum_to_size(grad.size(2)));
    }
    dx.sub_(dshifted).slice(1, 0, -1).add_(dshifted.slice(1, 1));
    if (d.x.defined()) d.x.slice(1, begin, end).copy_(dx);
    if (d.previous.defined()) d.previous.narrow(0, index, dx.size(0)).copy_(dshifted.select(1, 0));
  });
  if (dmixes.defined()) d.mixes.copy_(dmixes);
  return {d.x, d.mixes, d.previous};
}

}  // namespace fusekit::shift
