// k_update on a GPU: from tensors to launches.
#include <torch/library.h>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "k_update/k_update.h"
#include "k_update/kernels.h"

namespace fusekit {
namespace {

at::Tensor forward(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  GpuCall call(k);
  at::Tensor out = call.empty_like(k);
  if (out.numel() == 0) return out;

  const KUpdateInputs inputs{dtype_of(k), row_count(k), k.size(-1), call.rows(k), call.rows(a), call.rows(ka)};
  const ColumnTilePlan plan =
      plan_column_tiles(inputs.rows, inputs.width, inputs.dtype, /*sums_columns=*/false, call.device());
  record_path("k_update");
  launch_k_update(inputs, call.rows(out), plan, call.stream());
  return out;
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& grad, const at::Tensor& k,
                                                        const at::Tensor& a, const at::Tensor& ka,
                                                        std::array<bool, 3> wanted) {
  check_k_update_backward(grad, k, a, ka);
  GpuCall call(k);
  const auto [wants_k, wants_a, wants_ka] = wanted;
  const at::Tensor dk = wants_k ? call.empty_like(k) : at::Tensor();
  const at::Tensor da = wants_a ? call.empty_like(a) : at::Tensor();
  const at::Tensor dka = wants_ka ? call.empty_like(ka) : at::Tensor();
  if (k.numel() == 0) return {dk, da, wants_ka ? dka.zero_() : dka};

  // An input that no wanted gradient depends on is not read.
  const KUpdateInputs inputs{dtype_of(k),
                             row_count(k),
                             k.size(-1),
                             wants_a || wants_ka ? call.rows(k) : Rows{},
                             wants_k || wants_ka ? call.rows(a) : Rows{},
                             call.rows(ka)};
  const ColumnTilePlan plan = plan_column_tiles(inputs.rows, inputs.width, inputs.dtype, wants_ka, call.device());
  const KUpdateGradients gradients{call.rows(grad), call.rows(dk), call.rows(da),
                                   call.column_sums(dka, plan.partial_rows())};
  record_path("k_update_backward");
  launch_k_update_backward(inputs, gradients, plan, call.stream());
  return {dk, da, dka};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("k_update", TORCH_FN(forward));
  library.impl("_k_update_backward", TORCH_FN(backward));
}

}  // namespace fusekit
