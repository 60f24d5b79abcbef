#include "rms_norm/plain.h"

#include "common/derivatives.h"
#include "rms_norm/checks.h"

namespace fusekit {

at::Tensor plain_norm(const at::Tensor& x, const NormParameters& parameters, double eps) {
  at::Tensor y = widened(x);
  if (parameters.centered) y = y.sub(y.mean(-1, /*keepdim=*/true));
  y = y.mul(y.square().mean(-1, /*keepdim=*/true).add(eps).rsqrt());
  if (given(parameters.weight)) y = y.mul(parameters.weight->to(y.scalar_type()).add(parameters.offset));
  return given(parameters.bias) ? y.add(parameters.bias->to(y.scalar_type())) : y;
}

namespace norm_plain {
namespace {

at::Tensor norm_of(const at::Tensor& x, const NormParameters& parameters, double eps) {
  check_norm(x, parameters, eps);
  return narrowed_like(x, plain_norm(x, parameters, eps));
}

TensorPair norm_of_sum(const at::Tensor& x, const at::Tensor& residual, const NormParameters& parameters, double eps) {
  check_add_norm(x, residual, parameters, eps);
  const at::Tensor sum = widened(x).add(widened(residual));
  return {narrowed_like(x, plain_norm(sum, parameters, eps)), narrowed_like(residual, sum)};
}

}  // namespace

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset) {
  return norm_of(x, NormParameters::rms(weight, offset), eps);
}

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset) {
  return norm_of_sum(x, residual, NormParameters::rms(weight, offset), eps);
}

at::Tensor layer_forward(const at::Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  return norm_of(x, NormParameters::layer(weight, bias), eps);
}

TensorPair add_layer_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps) {
  return norm_of_sum(x, residual, NormParameters::layer(weight, bias), eps);
}

}  // namespace norm_plain
}  // namespace fusekit
