// Argument checks of the norms, shared by their Meta, CPU and CUDA kernels.
#pragma once

#include <array>

#include "rms_norm/arguments.h"

namespace fusekit {

/// For rms_norm or layer_norm, as `parameters` say.
void check_norm(const at::Tensor& x, const NormParameters& parameters, double eps);

void check_add_norm(const at::Tensor& x, const at::Tensor& residual, const NormParameters& parameters, double eps);

void check_rms_norm_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps);

void check_add_rms_norm_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                 double eps);

/// `wanted` is in the order of NormGradients.
void check_norm_backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x,
                         const at::Tensor& statistics, const NormParameters& parameters, std::array<bool, 4> wanted);

}  // namespace fusekit
