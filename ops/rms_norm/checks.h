// Argument checks of the norms, shared by their Meta, CPU and CUDA kernels.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>

namespace fusekit {

void check_rms_norm(const at::Tensor& x, const std::optional<at::Tensor>& weight, double eps);

void check_rms_norm_out(const at::Tensor& out, const at::Tensor& x, const std::optional<at::Tensor>& weight,
                        double eps);

void check_add_rms_norm(const at::Tensor& x, const at::Tensor& residual, const std::optional<at::Tensor>& weight,
                        double eps);

void check_add_rms_norm_in_place(const at::Tensor& x, const at::Tensor& residual,
                                 const std::optional<at::Tensor>& weight, double eps);

void check_rms_norm_backward(const at::Tensor& dy, const std::optional<at::Tensor>& dsum, const at::Tensor& x,
                             const at::Tensor& scales, const std::optional<at::Tensor>& weight,
                             std::array<bool, 3> wanted);

}  // namespace fusekit
