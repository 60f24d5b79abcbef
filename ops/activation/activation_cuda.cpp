// The activations' backward on a GPU: from tensors to the launch.
#include "activation/activation_cuda.h"

#include <torch/library.h>

#include "activation/activation.h"
#include "activation/kernels.h"
#include "common/gpu_call.h"
#include "common/record_path.h"

namespace fusekit {
namespace {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;

TensorPair run(GpuCall& call, const at::Tensor& grad, const at::Tensor& saved, Activation activation,
               std::array<bool, 2> wanted, Prior prior) {
  const auto [wants_dz, wants_sums] = wanted;
  const at::Tensor dz = wants_dz ? call.empty_like(grad) : at::Tensor();
  const at::Tensor sums = wants_sums ? call.empty({grad.size(1)}, grad.scalar_type()) : at::Tensor();
  if (grad.numel() == 0) return {dz, wants_sums ? sums.zero_() : sums};

  const StripPlan plan = plan_strips(grad.size(0), grad.size(1), dtype_of(grad), wants_sums, call.device());
  record_path("activation_backward");
  launch_activation_backward({.dtype = dtype_of(grad),
                              .activation = activation,
                              .after_tf32 = tf32_enabled(),
                              .prior = prior,
                              .rows = grad.size(0),
                              .width = grad.size(1),
                              .grad = call.rows(grad),
                              .saved = call.rows(saved),
                              .dz = call.rows(dz),
                              .sums = call.column_sums(sums, plan.partial_rows())},
                             plan, call.stream());
  return {dz, sums};
}

TensorPair backward(const at::Tensor& grad, const std::optional<at::Tensor>& saved, std::string_view name,
                    std::array<bool, 2> wanted) {
  const Activation activation = check_activation_backward(grad, saved, name);
  GpuCall call(grad);
  return run(call, grad, activation == Activation::None ? at::Tensor() : saved.value(), activation, wanted,
             Prior::Unknown);
}

}  // namespace

at::Tensor column_sums(GpuCall& call, const at::Tensor& grad, Prior prior) {
  return std::get<1>(run(call, grad, {}, Activation::None, {false, true}, prior));
}

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) { library.impl("_activation_backward", TORCH_FN(backward)); }

}  // namespace fusekit
