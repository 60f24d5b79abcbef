#include "rms_norm/rms_norm_cpu.h"

#include <ATen/ops/cat.h>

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

/// The second sum takes the first one's rounding out, so that a constant row has an exact mean.
at::Tensor layer_mean(const at::Tensor& input) {
  const at::Tensor estimate = row_mean(input);
  return estimate.add(row_mean(input.sub(estimate)));
}

struct RowStatistics {
  at::Tensor scale;
  at::Tensor mean;  ///< undefined unless the norm is centered
};

RowStatistics statistics_of(const at::Tensor& input, bool centered, double eps) {
  const at::Tensor mean = centered ? layer_mean(input) : at::Tensor();
  return {row_mean((centered ? input.sub(mean) : input).square()).add(eps).rsqrt(), mean};
}

/// Writes the norm of x + residual to `y`, and the sum to `sum`. A plain norm has neither residual nor sum.
/// `statistics` are for a backward, and may be undefined.
void normalize(const at::Tensor& y, const at::Tensor& sum, const at::Tensor& x, const at::Tensor& residual,
               const NormParameters& parameters, double eps, const at::Tensor& statistics = {}) {
  if (x.is_meta()) return;
  record_path("cpu");
  const at::Tensor input = residual.defined() ? add_residual(x, residual, statistics.defined()) : widened(x);
  RowStatistics rows = statistics_of(input, parameters.centered, eps);
  const at::Tensor centered = parameters.centered ? input.sub(rows.mean) : input;
  const at::Tensor scaled = weighted(centered.mul(rows.scale), parameters.weight, parameters.offset);
  y.copy_(given(parameters.bias) ? scaled.add(parameters.bias->to(scaled.scalar_type())) : scaled);
  if (sum.defined()) sum.copy_(input);
  if (!statistics.defined()) return;
  // The backward reads the rounded sum, whose spread may be far from the exact sum's.
  if (parameters.centered && sum.defined()) rows = statistics_of(widened(sum), /*centered=*/true, eps);
  statistics.copy_(parameters.centered ? at::cat({rows.scale, rows.mean}, -1) : rows.scale);
}

at::Tensor norm_of(const at::Tensor& x, const NormParameters& parameters, double eps) {
  check_norm(x, parameters, eps);
  at::Tensor y = contiguous_empty_like(x);
  normalize(y, {}, x, {}, parameters, eps);
  return y;
}

TensorPair norm_of_sum(const at::Tensor& x, const at::Tensor& residual, const NormParameters& parameters, double eps) {
  check_add_norm(x, residual, parameters, eps);
  const at::Tensor y = contiguous_empty_like(x);
  const at::Tensor sum = contiguous_empty_like(residual);
  normalize(y, sum, x, residual, parameters, eps);
  return {y, sum};
}

}  // namespace

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  return norm_of(x, NormParameters::rms(weight, offset), eps);
}

void forward_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  check_rms_norm_out(out, x, weight, eps);
  normalize(out, {}, x, {}, NormParameters::rms(weight, offset), eps);
}

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset) {
  return norm_of_sum(x, residual, NormParameters::rms(weight, offset), eps);
}

void add_forward_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset) {
  check_add_rms_norm_in_place(x, residual, weight, eps);
  normalize(x, residual, x, residual, NormParameters::rms(weight, offset), eps);
}

at::Tensor layer_forward(const at::Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  return norm_of(x, NormParameters::layer(weight, bias), eps);
}

TensorPair add_layer_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps) {
  return norm_of_sum(x, residual, NormParameters::layer(weight, bias), eps);
}

TensorTriple forward_and_statistics(const at::Tensor& x, const OptionalTensor& residual, const OptionalTensor& weight,
                                    const OptionalTensor& bias, double eps, double offset, bool centered) {
  const NormParameters parameters{weight, bias, offset, centered};
  residual.has_value() ? check_add_norm(x, *residual, parameters, eps) : check_norm(x, parameters, eps);
  const at::Tensor y = contiguous_empty_like(x);
  const at::Tensor sum = residual.has_value() ? contiguous_empty_like(*residual) : at::Tensor();
  const at::Tensor statistics =
      at::empty_symint(statistics_sizes(x.sym_sizes(), centered), x.options().dtype(at::toOpMathType(x.scalar_type())));
  normalize(y, sum, x, residual.value_or(at::Tensor()), parameters, eps, statistics);
  return {y, sum, statistics};
}

NormGradients backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x,
                       const at::Tensor& statistics, const OptionalTensor& weight, const OptionalTensor& bias,
                       double offset, bool centered, std::array<bool, 4> wanted) {
  check_norm_backward(dy, dsum, x, statistics, {weight, bias, offset, centered}, wanted);
  const at::Tensor dx = wanted[0] ? contiguous_empty_like(dy) : at::Tensor();
  const at::Tensor dresidual = wanted[1] ? contiguous_empty_like(x) : at::Tensor();
  const at::Tensor dweight = wanted[2] ? contiguous_empty_like(weight.value()) : at::Tensor();
  const at::Tensor dbias = wanted[3] ? contiguous_empty_like(bias.value()) : at::Tensor();
  if (x.is_meta()) return {dx, dresidual, dweight, dbias};

  record_path("cpu");
  const at::Tensor scale = statistics.narrow(-1, 0, 1);
  const at::Tensor normalized = (centered ? widened(x).sub(statistics.narrow(-1, 1, 1)) : widened(x)).mul(scale);
  if (dx.defined() || dresidual.defined()) {
    const at::Tensor g = weighted(widened(dy), weight, offset);
    const at::Tensor centered_g = centered ? g.sub(row_mean(g)) : g;
    const at::Tensor through_norm = centered_g.sub(normalized.mul(row_mean(g.mul(normalized)))).mul(scale);
    const at::Tensor dinput = given(dsum) ? through_norm.add(widened(*dsum)) : through_norm;
    if (dx.defined()) dx.copy_(dinput);
    if (dresidual.defined()) dresidual.copy_(dinput);
  }
  if (dweight.defined()) dweight.copy_(widened(dy).mul(normalized).sum_to_size(dweight.sizes()));
  // ATen sums along a stride of 0 one term at a time, and equal terms all round the same way.
  if (dbias.defined()) dbias.copy_(widened(dy).contiguous().sum_to_size(dbias.sizes()));
  return {dx, dresidual, dweight, dbias};
}

}  // namespace fusekit::norm_host
