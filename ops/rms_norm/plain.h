// The norms as differentiable ATen calls; common/derivatives.h says when they run.
#pragma once

#include "rms_norm/arguments.h"

namespace fusekit {

/// The norm of `x`, not yet rounded.
at::Tensor plain_norm(const at::Tensor& x, const NormParameters& parameters, double eps);

/// The ops, with their checks.
namespace norm_plain {

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset);

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset);

at::Tensor layer_forward(const at::Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double eps);

TensorPair add_layer_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps);

}  // namespace norm_plain
}  // namespace fusekit
