// The norms' kernels for the CPU and for Meta tensors. The CPU does the CUDA kernels' arithmetic through ATen.
#pragma once

#include <array>

#include "rms_norm/arguments.h"

namespace fusekit::norm_host {

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset);

void forward_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps, double offset);

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset);

void add_forward_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset);

at::Tensor layer_forward(const at::Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double eps);

TensorPair add_layer_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps);

/// The norm, the sum if there is a residual, and each row's statistics for the backward.
TensorTriple forward_and_statistics(const at::Tensor& x, const OptionalTensor& residual, const OptionalTensor& weight,
                                    const OptionalTensor& bias, double eps, double offset, bool centered);

/// Each gradient if wanted. Of the bias, only the dtype counts.
NormGradients backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x,
                       const at::Tensor& statistics, const OptionalTensor& weight, const OptionalTensor& bias,
                       double offset, bool centered, std::array<bool, 4> wanted);

}  // namespace fusekit::norm_host
