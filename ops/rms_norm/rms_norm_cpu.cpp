#include "rms_norm/rms_norm_cpu.h"

#include "common/record_path.h"
#include "rms_norm/checks.h"

namespace fusekit::norm_host {
namespace {

/// A running sum is serial, where ATen's mean splits a row between threads or not, depending on the batch.
at::Tensor row_mean(const at::Tensor& tensor) {
  const int64_t width = tensor.size(-1);
  return (width > 0 ? tensor.cumsum(-1).narrow(-1, width - 1, 1) : tensor.sum(-1, /*keepdim=*/true)).div(width);
}

at::Tensor weighted(const at::Tensor& tensor, const OptionalTensor& weight, double offset) {
  return given(weight) ? tensor.mul(weight->to(tensor.scalar_type()).add(offset)) : tensor;
}

/// A backward reads the rounded sum. So with `for_backward`, a sum that overflows when rounded is infinite for the norm
/// too, and the loss shows what spoils the gradients.
at::Tensor add_residual(const at::Tensor& x, const at::Tensor& residual, bool for_backward) {
  at::Tensor sum = widened(x).add(widened(residual));
  if (!for_backward) return sum;
  const at::Tensor rounded = widened(sum.to(residual.scalar_type()));
  return rounded.where(rounded.isinf(), sum);
}

/// Writes the norm of x + residual to `y`, and the sum to `sum`. A plain norm has neither residual nor sum.
/// Returns the scale of each row.
at::Tensor normalize(const at::Tensor& y, const at::Tensor& sum, const at::Tensor& x, const at::Tensor& residual,
                     const OptionalTensor& weight, double eps, double offset, bool for_backward = false) {
  if (x.is_meta()) {
    return at::empty_symint(x.sym_sizes().slice(0, x.dim() - 1), x.options().dtype(at::toOpMathType(x.scalar_type())));
  }
  record_path("cpu");
  const at::Tensor input = residual.defined() ? add_residual(x, residual, for_backward) : widened(x);
  const at::Tensor scale = row_mean(input.square()).add(eps).rsqrt();
  y.copy_(weighted(input.mul(scale), weight, offset));
  if (sum.defined()) sum.copy_(input);
  return scale.squeeze(-1).clone(at::MemoryFormat::Contiguous);
}

}  // namespace

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  check_rms_norm(x, weight, eps);
  at::Tensor y = contiguous_empty_like(x);
  normalize(y, {}, x, {}, weight, eps, offset);
  return y;
}

void forward_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  check_rms_norm_out(out, x, weight, eps);
  normalize(out, {}, x, {}, weight, eps, offset);
}

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset) {
  check_add_rms_norm(x, residual, weight, eps);
  const at::Tensor y = contiguous_empty_like(x);
  const at::Tensor sum = contiguous_empty_like(residual);
  normalize(y, sum, x, residual, weight, eps, offset);
  return {y, sum};
}

void add_forward_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset) {
  check_add_rms_norm_in_place(x, residual, weight, eps);
  normalize(x, residual, x, residual, weight, eps, offset);
}

TensorTriple forward_and_scales(const at::Tensor& x, const OptionalTensor& residual, const OptionalTensor& weight,
                                double eps, double offset) {
  residual.has_value() ? check_add_rms_norm(x, *residual, weight, eps) : check_rms_norm(x, weight, eps);
  const at::Tensor y = contiguous_empty_like(x);
  const at::Tensor sum = residual.has_value() ? contiguous_empty_like(*residual) : at::Tensor();
  return {y, sum, normalize(y, sum, x, residual.value_or(at::Tensor()), weight, eps, offset, /*for_backward=*/true)};
}

TensorTriple backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x, const at::Tensor& scales,
                      const OptionalTensor& weight, double offset, std::array<bool, 3> wanted) {
  check_rms_norm_backward(dy, dsum, x, scales, weight, wanted);
  const at::Tensor dx = wanted[0] ? contiguous_empty_like(dy) : at::Tensor();
  const at::Tensor dresidual = wanted[1] ? contiguous_empty_like(x) : at::Tensor();
  const at::Tensor dweight = wanted[2] ? contiguous_empty_like(weight.value()) : at::Tensor();
  if (x.is_meta()) return {dx, dresidual, dweight};

  record_path("cpu");
  const at::Tensor scale = scales.unsqueeze(-1);
  const at::Tensor normalized = widened(x).mul(scale);
  if (dx.defined() || dresidual.defined()) {
    const at::Tensor g = weighted(widened(dy), weight, offset);
    const at::Tensor through_norm = g.sub(normalized.mul(row_mean(g.mul(normalized)))).mul(scale);
    const at::Tensor dinput = given(dsum) ? through_norm.add(widened(*dsum)) : through_norm;
    if (dx.defined()) dx.copy_(dinput);
    if (dresidual.defined()) dresidual.copy_(dinput);
  }
  if (dweight.defined()) dweight.copy_(widened(dy).mul(normalized).sum_to_size(dweight.sizes()));
  return {dx, dresidual, dweight};
}

}  // namespace fusekit::norm_host
