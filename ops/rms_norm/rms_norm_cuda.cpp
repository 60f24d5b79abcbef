// The norms on a GPU: from tensors to launches.
#include <torch/library.h>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "rms_norm/checks.h"
#include "rms_norm/kernels.h"

namespace fusekit {
namespace {

using OptionalTensor = std::optional<at::Tensor>;
using TensorPair = std::tuple<at::Tensor, at::Tensor>;

NormProblem describe(GpuCall& call, const at::Tensor& x, const OptionalTensor& weight, double offset,
                     const at::Tensor& scales) {
  const bool weighted = weight.has_value() && weight->defined();
  NormProblem problem{.dtype = dtype_of(x),
                      .weight_dtype = dtype_of(weighted ? *weight : x),
                      .rows = row_count(x),
                      .width = x.size(-1),
                      .inverse_width = static_cast<float>(1.0 / static_cast<double>(x.size(-1))),
                      .weight_offset = weighted ? static_cast<float>(offset) : 1.0f,
                      .x = call.rows(x),
                      .weight = weighted ? call.rows(*weight) : Rows{},
                      .scales = scales.defined() ? scales.data_ptr<float>() : nullptr};
  // An fp32 weight is read in step with x, which can be two of its own vectors at a time.
  problem.weight.vectorized &= problem.width % vector_length(problem.dtype) == 0;
  return problem;
}

/// Writes the norm of x + residual to `y`, and the sum to `sum`. A plain norm has neither residual nor sum.
void normalize(GpuCall& call, const at::Tensor& y, const at::Tensor& sum, const at::Tensor& x,
               const at::Tensor& residual, const OptionalTensor& weight, double eps, double offset,
               const at::Tensor& scales = {}) {
  if (x.numel() == 0) return;
  // An output whose layout the kernels cannot address is written through a contiguous one.
  const auto addressable = [&](const at::Tensor& out) {
    return !out.defined() || out.is_contiguous() || as_rows(out) ? out : call.empty_like(out);
  };
  const at::Tensor y_target = addressable(y);
  const at::Tensor sum_target = addressable(sum);

  const NormForward p{describe(call, x, weight, offset, scales), static_cast<float>(eps), call.rows(residual),
                      call.rows(y_target), call.rows(sum_target)};
  const bool vectorized = all_vectorized(p.x, p.weight, p.residual, p.y, p.sum);
  const NormForwardKind kind{residual.defined(), norm_forward_has_clusters(call.device()), scales.defined()};
  const NormPlan plan = plan_norm_forward({p.rows, p.width, p.dtype, vectorized}, kind, call.device());
  record_path(plan.vectors > 0 ? "norm_resident" : "norm_streaming");
  launch_norm_forward(p, plan, call.stream());

  if (!y_target.is_same(y)) y.copy_(y_target);
  if (!sum_target.is_same(sum)) sum.copy_(sum_target);
}

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  check_rms_norm(x, weight, eps);
  GpuCall call(x);
  at::Tensor y = call.empty_like(x);
  normalize(call, y, {}, x, {}, weight, eps, offset);
  return y;
}

void forward_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  check_rms_norm_out(out, x, weight, eps);
  GpuCall call(x);
  normalize(call, out, {}, x, {}, weight, eps, offset);
}

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset) {
  check_add_rms_norm(x, residual, weight, eps);
  GpuCall call(x);
  const at::Tensor y = call.empty_like(x);
  const at::Tensor sum = call.empty_like(x);
  normalize(call, y, sum, x, residual, weight, eps, offset);
  return {y, sum};
}

void add_forward_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset) {
  check_add_rms_norm_in_place(x, residual, weight, eps);
  GpuCall call(x);
  normalize(call, x, residual, x, residual, weight, eps, offset);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> forward_and_scales(const at::Tensor& x, const OptionalTensor& residual,
                                                                  const OptionalTensor& weight, double eps,
                                                                  double offset) {
  residual.has_value() ? check_add_rms_norm(x, *residual, weight, eps) : check_rms_norm(x, weight, eps);
  GpuCall call(x);
  const at::Tensor y = call.empty_like(x);
  const at::Tensor sum = residual.has_value() ? call.empty_like(x) : at::Tensor();
  const at::Tensor scales = call.empty(x.sizes().slice(0, x.dim() - 1), at::kFloat);
  normalize(call, y, sum, x, residual.value_or(at::Tensor()), weight, eps, offset, scales);
  return {y, sum, x.numel() > 0 ? scales : scales.zero_()};
}

TensorPair backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x, const at::Tensor& scales,
                    const OptionalTensor& weight, double offset, std::array<bool, 2> wanted) {
  const auto [wants_dx, wants_dweight] = wanted;
  check_rms_norm_backward(dy, dsum, x, scales, weight, wants_dweight);
  GpuCall call(x);
  const at::Tensor dx = wants_dx ? call.empty_like(x) : at::Tensor();
  const at::Tensor dweight = wants_dweight ? call.empty_like(weight.value()) : at::Tensor();
  if (!wants_dx && !wants_dweight) return {};
  if (x.numel() == 0) return {dx, wants_dweight ? dweight.zero_() : dweight};

  const at::Tensor dense_scales = scales.contiguous();
  NormBackward p{describe(call, x, weight, offset, dense_scales),
                 call.rows(dy),
                 wants_dx && dsum.has_value() ? call.rows(*dsum) : Rows{},
                 call.rows(dx),
                 {}};
  const bool vectorized = all_vectorized(p.x, p.weight, p.dy, p.dsum, p.dx);
  const NormBackwardPlan plan =
      plan_norm_backward({p.rows, p.width, p.dtype, vectorized, p.x.inner_size == 0 && p.dy.inner_size == 0}, wants_dx,
                         wants_dweight, call.device());
  p.dweight = call.column_sums(dweight, plan.partial_rows());
  const char* const single_launch = plan.rows.vectors > 0 ? "norm_backward_resident" : "norm_backward_streaming";
  record_path(plan.persistent ? "norm_backward_persistent" : single_launch);
  launch_norm_backward(p, plan, call.stream());
  return {dx, dweight};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("rms_norm", TORCH_FN(forward));
  library.impl("rms_norm_out", TORCH_FN(forward_out));
  library.impl("add_rms_norm", TORCH_FN(add_forward));
  library.impl("add_rms_norm_", TORCH_FN(add_forward_in_place));
  library.impl("_rms_norm_and_scales", TORCH_FN(forward_and_scales));
  library.impl("_rms_norm_backward", TORCH_FN(backward));
}

}  // namespace fusekit
