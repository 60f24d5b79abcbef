// token_mix on a GPU: from tensors to launches.
#include <torch/library.h>

#include <algorithm>

#include "common/cu_seqlens.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "token_mix/kernels.h"
#include "token_mix/token_mix.h"

namespace fusekit::shift {
namespace {

RowsOfMixes rows_of(GpuCall& call, at::TensorList tensors) {
  RowsOfMixes rows{};
  std::ranges::transform(tensors, rows.begin(), [&](const at::Tensor& tensor) { return call.rows(tensor); });
  return rows;
}

/// All inputs but x and previous. `tokens` has the shape and dtype of x.
KernelInputs describe(GpuCall& call, const at::Tensor& tokens, at::TensorList mixes, const OptionalTensor& cu_seqlens) {
  unsigned fp32_mixes = 0;
  for (size_t i = 0; i < mixes.size(); ++i) fp32_mixes |= (mixes[i].scalar_type() == at::kFloat ? 1U : 0U) << i;
  return {.dtype = dtype_of(tokens),
          .width = tokens.size(2),
          .sequences = sequences_of(tokens, cu_seqlens.value_or(at::Tensor())),
          .x = {},
          .previous = {},
          .mix_count = static_cast<int>(mixes.size()),
          .mixes = rows_of(call, mixes),
          .fp32_mixes = fp32_mixes};
}

std::vector<at::Tensor> forward_cuda(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                     const OptionalTensor& cu_seqlens) {
  check(x, mixes, previous, cu_seqlens);
  GpuCall call(x);
  std::vector<at::Tensor> outputs(mixes.size());
  std::ranges::generate(outputs, [&] { return call.empty_like(x); });
  if (x.numel() == 0) return outputs;

  KernelInputs inputs = describe(call, x, mixes, cu_seqlens);
  inputs.x = call.rows(x);
  inputs.previous = call.rows(previous.value_or(at::Tensor()));
  const Plan plan = plan_forward(inputs.sequences.rows, inputs.width, inputs.dtype, call.device());
  record_path("token_mix");
  launch_forward(inputs, rows_of(call, outputs), plan, call.stream());
  return outputs;
}

TensorTriple backward_cuda(at::TensorList grads, at::TensorList mixes, const OptionalTensor& x,
                           const OptionalTensor& previous, const OptionalTensor& cu_seqlens,
                           std::array<bool, 3> wanted) {
  const Gradients d(grads, mixes, x, previous, cu_seqlens, wanted);
  GpuCall call(grads[0]);
  const bool empty = grads[0].numel() == 0;
  if (d.previous.defined() && (empty || given(cu_seqlens))) d.previous.zero_();  // a sequence may have no tokens
  if (empty) return {d.x, d.mixes.defined() ? d.mixes.zero_() : d.mixes, d.previous};

  KernelInputs inputs = describe(call, grads[0], mixes, cu_seqlens);
  if (d.mixes.defined()) {
    inputs.x = call.rows(*x);
    inputs.previous = call.rows(previous.value_or(at::Tensor()));
  }
  const Plan plan = plan_backward(inputs.sequences.rows, inputs.width, inputs.dtype, inputs.mix_count, call.device());
  const KernelGradients gradients{rows_of(call, grads), call.rows(d.x), call.rows(d.previous),
                                  call.column_sums(d.mixes, plan.partial_rows())};
  record_path("token_mix_backward");
  launch_backward(inputs, gradients, plan, call.stream());
  return {d.x, d.mixes, d.previous};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("token_mix", TORCH_FN(forward_cuda));
  library.impl("_token_mix_backward", TORCH_FN(backward_cuda));
}

}  // namespace fusekit::shift
