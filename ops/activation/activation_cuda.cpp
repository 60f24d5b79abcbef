// The activations' backward on a GPU: from tensors to the launch.
#include "activation/activation_cuda.h"

#include <torch/library.h>

#include "activation/activation.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/settings.h"

namespace fusekit {

ActivationPass::ActivationPass(GpuCall& call, const at::Tensor& grad, const at::Tensor& saved, Activation activation,
                               std::array<bool, 2> wanted) {
  const auto [wants_dz, wants_sums] = wanted;
  if (wants_dz) dz_ = call.empty_like(grad);
  if (wants_sums) sums_ = call.empty({grad.size(1)}, grad.scalar_type());
  if (grad.numel() == 0) {
    if (wants_sums) sums_.zero_();
    return;
  }
  plan_ = plan_column_tiles(grad.size(0), grad.size(1), dtype_of(grad), wants_sums, call.device());
  problem_ = {.dtype = dtype_of(grad),
              .activation = activation,
              .after_tf32 = tf32_enabled(),
              .dependency = PdlDependency::Waits,
              .rows = grad.size(0),
              .width = grad.size(1),
              .grad = call.rows(grad),
              .saved = call.rows(saved),
              .dz = call.rows(dz_),
              .sums = call.column_sums(sums_, plan_.partial_rows())};
}

void ActivationPass::launch(const GpuCall& call, PdlDependency dependency) {
  if (problem_.rows == 0) return;
  problem_.dependency = dependency;
  record_path("activation_backward");
  launch_activation_backward(problem_, plan_, call.stream());
}

namespace {

std::tuple<at::Tensor, at::Tensor> backward(const at::Tensor& grad, const std::optional<at::Tensor>& saved,
                                            std::string_view name, std::array<bool, 2> wanted) {
  const Activation activation = check_activation_backward(grad, saved, name);
  GpuCall call(grad);
  ActivationPass pass(call, grad, activation == Activation::None ? at::Tensor() : saved.value(), activation, wanted);
  pass.launch(call, PdlDependency::Waits);
  return {pass.dz(), pass.sums()};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) { library.impl("_activation_backward", TORCH_FN(backward)); }

}  // namespace fusekit
