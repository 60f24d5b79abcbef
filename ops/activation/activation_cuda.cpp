// The activations' backward on a GPU: from tensors to the launch.
#include <torch/library.h>

#include "activation/activation.h"
#include "activation/kernels.h"
#include "common/gpu_call.h"
#include "common/record_path.h"

namespace fusekit {
namespace {

std::tuple<at::Tensor, at::Tensor> backward(const at::Tensor& grad, const std::optional<at::Tensor>& saved,
                                            std::string_view name, std::array<bool, 2> wanted) {
  const Activation activation = check_activation_backward(grad, saved, name);
  GpuCall call(grad);
  const auto [wants_dz, wants_sums] = wanted;
  const at::Tensor dz = wants_dz ? call.empty_like(grad) : at::Tensor();
  const at::Tensor sums = wants_sums ? call.empty({grad.size(1)}, grad.scalar_type()) : at::Tensor();
  if (grad.numel() == 0) return {dz, wants_sums ? sums.zero_() : sums};

  const StripPlan plan = plan_strips(grad.size(0), grad.size(1), dtype_of(grad), wants_sums, call.device());
  record_path("activation_backward");
  launch_activation_backward({.dtype = dtype_of(grad),
                              .activation = activation,
                              .after_tf32 = tf32_enabled(),
                              .rows = grad.size(0),
                              .width = grad.size(1),
                              .grad = call.rows(grad),
                              .saved = activation == Activation::None ? Rows{} : call.rows(saved.value()),
                              .dz = call.rows(dz),
                              .sums = call.column_sums(sums, plan.partial_rows())},
                             plan, call.stream());
  return {dz, sums};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) { library.impl("_activation_backward", TORCH_FN(backward)); }

}  // namespace fusekit
