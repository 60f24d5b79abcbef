// The norms on a GPU: from tensors to launches.
#include <torch/library.h>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "common/tensors.h"
#include "rms_norm/checks.h"
#include "rms_norm/kernels.h"

namespace fusekit {
namespace {

/// The kernels take a weight of x's dtype or of fp32, so a 16-bit one beside an fp32 x is widened.
at::Tensor kernel_weight(const OptionalTensor& weight, const at::Tensor& x) {
  if (!weight.has_value() || !weight->defined()) return {};
  return weight->element_size() < x.element_size() ? weight->to(x.scalar_type()) : *weight;
}

/// An fp32 operand is read in step with a 16-bit x, two of its own vectors at a time.
Rows rows_in_step(GpuCall& call, const at::Tensor& operand, DType x_dtype) {
  Rows rows = call.rows(operand);
  rows.vectorized &= !operand.defined() || operand.size(-1) % vector_length(x_dtype) == 0;
  return rows;
}

/// `input` is what the kernel reads as NormProblem::x. `weight` and `scales` may be undefined.
NormProblem describe(GpuCall& call, DType dtype, DType stream_dtype, const at::Tensor& input, const at::Tensor& weight,
                     double offset, const at::Tensor& scales) {
  return {.dtype = dtype,
          .stream_dtype = stream_dtype,
          .weight_dtype = weight.defined() ? dtype_of(weight) : dtype,
          .rows = row_count(input),
          .width = input.size(-1),
          .inverse_width = static_cast<float>(1.0 / static_cast<double>(input.size(-1))),
          .weight_offset = weight.defined() ? static_cast<float>(offset) : 1.0f,
          .x = rows_in_step(call, input, dtype),
          .weight = rows_in_step(call, weight, dtype),
          .scales = scales.defined() ? static_cast<float*>(address_of(scales)) : nullptr};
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

  const DType dtype = dtype_of(x);
  const at::Tensor factors = kernel_weight(weight, x);
  const NormForward p{describe(call, dtype, dtype_of(residual.defined() ? residual : x), x, factors, offset, scales),
                      static_cast<float>(eps), rows_in_step(call, residual, dtype), call.rows(y_target),
                      rows_in_step(call, sum_target, dtype)};
  const bool vectorized = all_vectorized(p.x, p.weight, p.residual, p.y, p.sum);
  const NormForwardKind kind{residual.defined(), norms_have_clusters(call.device()), scales.defined()};
  const NormPlan plan =
      plan_norm_forward({p.rows, p.width, dtype, vectorized, true, p.stream_dtype != dtype, p.weight_dtype != dtype},
                        kind, call.device());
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
  const at::Tensor sum = call.empty_like(residual);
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
  const at::Tensor sum = residual.has_value() ? call.empty_like(*residual) : at::Tensor();
  const at::Tensor scales = call.empty(x.sizes().slice(0, x.dim() - 1), at::kFloat);
  normalize(call, y, sum, x, residual.value_or(at::Tensor()), weight, eps, offset, scales);
  return {y, sum, x.numel() > 0 ? scales : scales.zero_()};
}

const char* path_name(const NormBackwardPlan& plan) {
  if (plan.rows.vectors == 0) return "norm_backward_streaming";
  return plan.persistent ? "norm_backward_persistent" : "norm_backward_resident";
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& dy, const OptionalTensor& dsum,
                                                        const at::Tensor& x, const at::Tensor& scales,
                                                        const OptionalTensor& weight, double offset,
                                                        std::array<bool, 3> wanted) {
  check_rms_norm_backward(dy, dsum, x, scales, weight, wanted);
  const auto [wants_dx, wants_dresidual, wants_dweight] = wanted;
  const bool wants_input = wants_dx || wants_dresidual;
  if (!wants_input && !wants_dweight) return {};
  GpuCall call(x);
  const at::Tensor factors = kernel_weight(weight, dy);
  const at::Tensor dx = wants_dx ? call.empty_like(dy) : at::Tensor();
  const at::Tensor dresidual = wants_dresidual ? call.empty_like(x) : at::Tensor();
  const at::Tensor dweight = wants_dweight ? call.empty_like(factors) : at::Tensor();

  if (x.numel() > 0) {
    const DType dtype = dtype_of(dy);
    const at::Tensor dense_scales = scales.contiguous();
    NormBackward p{describe(call, dtype, dtype_of(x), x, factors, offset, dense_scales),
                   call.rows(dy),
                   wants_input && dsum.has_value() ? rows_in_step(call, *dsum, dtype) : Rows{},
                   call.rows(dx),
                   rows_in_step(call, dresidual, dtype),
                   {}};
    const NormShape shape{p.rows,
                          p.width,
                          dtype,
                          all_vectorized(p.x, p.weight, p.dy, p.dsum, p.dx, p.dresidual),
                          p.x.inner_size == 0 && p.dy.inner_size == 0,
                          p.stream_dtype != dtype,
                          p.weight_dtype != dtype};
    const NormBackwardPlan plan = plan_norm_backward(
        shape, {wants_input, wants_dweight, p.dsum.data != nullptr, norms_have_clusters(call.device())}, call.device());
    p.dweight = call.column_sums(dweight, plan.partial_rows());
    record_path(path_name(plan));
    launch_norm_backward(p, plan, call.stream());
  } else if (wants_dweight) {
    dweight.zero_();
  }
  return {dx, dresidual, wants_dweight && !factors.is_same(*weight) ? dweight.to(weight->scalar_type()) : dweight};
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
