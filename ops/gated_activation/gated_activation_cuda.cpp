// gated_activation on a GPU: from tensors to launches.
#include <torch/library.h>

#include <algorithm>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gated_activation/gated_activation.h"
#include "gated_activation/kernels.h"

namespace fusekit {
namespace {

/// Contiguous tensors need not keep their rows. Seen as rows of one vector, an odd width costs nothing. The views leave
/// out what does not fill a last vector.
template <std::size_t N>
std::array<at::Tensor, N> with_aligned_rows(std::array<at::Tensor, N> tensors) {
  const int64_t elements = tensors[0].numel();
  const int64_t vector = vector_length(dtype_of(tensors[0]));
  const auto dense = [](const at::Tensor& tensor) { return !tensor.defined() || tensor.is_contiguous(); };
  if (tensors[0].size(-1) % vector == 0 || elements < vector || !std::ranges::all_of(tensors, dense)) {
    return tensors;
  }
  for (at::Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = tensor.as_strided({elements / vector, vector}, {vector, 1});
  }
  return tensors;
}

/// `gate` and `up` are views from `with_aligned_rows`, of tensors that have `elements`.
GateInputs gate_inputs(GpuCall& call, Activation activation, const at::Tensor& gate, const at::Tensor& up,
                       int64_t elements) {
  const auto tail = static_cast<int>(elements - gate.numel());
  return {dtype_of(gate), activation, row_count(gate), gate.size(-1), call.rows(gate), call.rows(up), tail};
}

ColumnTilePlan plan_for(const GpuCall& call, const GateInputs& inputs) {
  return plan_column_tiles(inputs.rows, inputs.width, inputs.dtype, /*sums_columns=*/false, call.device());
}

at::Tensor forward(const at::Tensor& gate, const at::Tensor& up, std::string_view name) {
  const Activation activation = check_gated_activation(gate, up, name);
  GpuCall call(gate);
  at::Tensor h = call.empty_like(gate);
  gate_on_gpu(call, activation, gate, up, h);
  return h;
}

TensorPair backward(const at::Tensor& grad, const at::Tensor& gate, const at::Tensor& up, std::string_view name,
                    std::array<bool, 2> wanted) {
  const Activation activation = check_gated_activation(gate, up, name);
  const GateGradients results = allocate_gate_gradients(grad, gate, up, wanted);
  GpuCall call(gate);
  gate_backward_on_gpu(call, activation, grad, gate, up, results);
  return {results.gate, results.up};
}

}  // namespace

void gate_on_gpu(GpuCall& call, Activation activation, const at::Tensor& gate, const at::Tensor& up,
                 const at::Tensor& h) {
  if (gate.numel() == 0) return;
  const auto [gates, ups, out] = with_aligned_rows(std::array{gate, up, h});
  const GateInputs inputs = gate_inputs(call, activation, gates, ups, gate.numel());
  record_path("gated_activation");
  launch_gate(inputs, call.rows(out), plan_for(call, inputs), call.stream());
}

void gate_backward_on_gpu(GpuCall& call, Activation activation, const at::Tensor& dh, const at::Tensor& gate,
                          const at::Tensor& up, const GateGradients& results) {
  if (gate.numel() == 0) return;
  const auto [gates, ups, grad, dgate, dup, h] =
      with_aligned_rows(std::array{gate, up, dh, results.gate, results.up, results.h});
  const GateInputs inputs = gate_inputs(call, activation, gates, ups, gate.numel());
  record_path("gated_activation_backward");
  launch_gate_backward(inputs, {call.rows(grad), call.rows(dgate), call.rows(dup), call.rows(h)},
                       plan_for(call, inputs), call.stream());
}

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("gated_activation", TORCH_FN(forward));
  library.impl("_gated_activation_backward", TORCH_FN(backward));
}

}  // namespace fusekit
