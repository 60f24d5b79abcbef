// The differentiable op under linear and matmul: activation(a @ b + addend) on matrices.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>
#include <tuple>

#include "common/checks.h"
#include "fusekit/activation.h"

namespace fusekit {

at::Tensor gemm_op(const at::Tensor& a, const at::Tensor& b, const std::optional<at::Tensor>& addend,
                   std::string_view activation);

/// `gemm_op`, and the activation's input as well. Not differentiable.
std::tuple<at::Tensor, at::Tensor> gemm_and_preactivation(const at::Tensor& a, const at::Tensor& b,
                                                          const std::optional<at::Tensor>& addend,
                                                          std::string_view activation);

/// dgrad (dz @ b^T) if `b` is given, and wgrad (a^T @ dz) if `a` is given. Each gradient is row-major, or column-major
/// if its flag says so.
std::tuple<at::Tensor, at::Tensor> gemm_backward(const at::Tensor& dz, const std::optional<at::Tensor>& a,
                                                 const std::optional<at::Tensor>& b, std::array<bool, 2> column_major);

/// `gemm_backward`, and the sums of dz's columns as well.
std::tuple<at::Tensor, at::Tensor, at::Tensor> gemm_and_bias_backward(const at::Tensor& dz,
                                                                      const std::optional<at::Tensor>& a,
                                                                      const std::optional<at::Tensor>& b,
                                                                      std::array<bool, 2> column_major);

Activation check_gemm(const Checks& checks, const at::Tensor& a, const at::Tensor& b,
                      const std::optional<at::Tensor>& addend, std::string_view activation);

/// Checks the arguments of `gemm_backward` and allocates its results.
std::tuple<at::Tensor, at::Tensor> allocate_gemm_gradients(const at::Tensor& dz, const std::optional<at::Tensor>& a,
                                                           const std::optional<at::Tensor>& b,
                                                           std::array<bool, 2> column_major);

/// An operand as autocast wants it on its device: in the lower precision, with the cast of a weight cached.
at::Tensor autocast_operand(const at::Tensor& operand);
std::optional<at::Tensor> autocast_operand(const std::optional<at::Tensor>& operand);

}  // namespace fusekit
