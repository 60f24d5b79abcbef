// The norms through ATen on the CPU, and their Meta kernels. The formulas are those of the CUDA kernels.
#include "common/dispatch.h"
#include "common/record_path.h"
#include "rms_norm/checks.h"

namespace fusekit {
namespace {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;

/// A running sum is serial, where ATen's mean splits a row between threads or not, depending on the batch.
at::Tensor row_mean(const at::Tensor& tensor) {
  const int64_t width = tensor.size(-1);
  return (width > 0 ? tensor.cumsum(-1).narrow(-1, width - 1, 1) : tensor.sum(-1, /*keepdim=*/true)).div(width);
}

at::Tensor weighted(const at::Tensor& tensor, const OptionalTensor& weight, double offset) {
  return given(weight) ? tensor.mul(weight->to(tensor.scalar_type()).add(offset)) : tensor;
}

/// A backward reads the rounded sum. If one follows, a sum that overflows there is infinite here too, so that the loss
/// shows what spoils the gradients.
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

std::tuple<at::Tensor, at::Tensor, at::Tensor> forward_and_scales(const at::Tensor& x, const OptionalTensor& residual,
                                                                  const OptionalTensor& weight, double eps,
                                                                  double offset) {
  residual.has_value() ? check_add_rms_norm(x, *residual, weight, eps) : check_rms_norm(x, weight, eps);
  const at::Tensor y = contiguous_empty_like(x);
  const at::Tensor sum = residual.has_value() ? contiguous_empty_like(*residual) : at::Tensor();
  return {y, sum, normalize(y, sum, x, residual.value_or(at::Tensor()), weight, eps, offset, /*for_backward=*/true)};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& dy, const OptionalTensor& dsum,
                                                        const at::Tensor& x, const at::Tensor& scales,
                                                        const OptionalTensor& weight, double offset,
                                                        std::array<bool, 3> wanted) {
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

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  for (const c10::DispatchKey key : {c10::DispatchKey::CPU, c10::DispatchKey::Meta}) {
    library.impl("rms_norm", key, TORCH_FN(forward));
    library.impl("rms_norm_out", key, TORCH_FN(forward_out));
    library.impl("add_rms_norm", key, TORCH_FN(add_forward));
    library.impl("add_rms_norm_", key, TORCH_FN(add_forward_in_place));
    library.impl("_rms_norm_and_scales", key, TORCH_FN(forward_and_scales));
    library.impl("_rms_norm_backward", key, TORCH_FN(backward));
  }
}

}  // namespace fusekit
