// The norms' kernels for the CPU and for Meta tensors. The CPU does the CUDA kernels' arithmetic through ATen.
#pragma once

#include <array>

#include "common/tensors.h"

namespace fusekit::norm_host {

at::Tensor forward(const at::Tensor& x, const OptionalTensor& weight, double eps, double offset);

void forward_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps, double offset);

TensorPair add_forward(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                       double offset);

void add_forward_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset);

/// The norm, the sum if there is a residual, and each row's scale for the backward.
TensorTriple forward_and_scales(const at::Tensor& x, const OptionalTensor& residual, const OptionalTensor& weight,
                                double eps, double offset);

/// The gradients of x, of the residual and of the weight, each if wanted.
TensorTriple backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x, const at::Tensor& scales,
                      const OptionalTensor& weight, double offset, std::array<bool, 3> wanted);

}  // namespace fusekit::norm_host
