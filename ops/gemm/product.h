// The differentiable op under linear and matmul: activation(a @ b + addend) on matrices.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>
#include <tuple>

#include "common/checks.h"
#include "fusekit/activation.h"

namespace fusekit {

at::Tensor product(const at::Tensor& a, const at::Tensor& b, const std::optional<at::Tensor>& addend,
                   std::string_view activation);

/// Also returns the activation's input. Not differentiable.
std::tuple<at::Tensor, at::Tensor> product_and_preactivation(const at::Tensor& a, const at::Tensor& b,
                                                             const std::optional<at::Tensor>& addend,
                                                             std::string_view activation);

/// dz @ b^T if `b` is given, and a^T @ dz if `a` is. Each is row-major, or column-major if its flag says so.
std::tuple<at::Tensor, at::Tensor> product_backward(const at::Tensor& dz, const std::optional<at::Tensor>& a,
                                                    const std::optional<at::Tensor>& b,
                                                    std::array<bool, 2> column_major);

/// Also returns the sums of dz's columns.
std::tuple<at::Tensor, at::Tensor, at::Tensor> product_and_bias_backward(const at::Tensor& dz,
                                                                         const std::optional<at::Tensor>& a,
                                                                         const std::optional<at::Tensor>& b,
                                                                         std::array<bool, 2> column_major);

Activation check_product(const Checks& checks, const at::Tensor& a, const at::Tensor& b,
                         const std::optional<at::Tensor>& addend, std::string_view activation);

/// Checks the arguments of `product_backward` and allocates its results.
std::tuple<at::Tensor, at::Tensor> allocate_product_gradients(const at::Tensor& dz, const std::optional<at::Tensor>& a,
                                                              const std::optional<at::Tensor>& b,
                                                              std::array<bool, 2> column_major);

/// An operand as autocast wants it on its device: in the lower precision, with the cast of a weight cached.
at::Tensor autocast_operand(const at::Tensor& operand);
std::optional<at::Tensor> autocast_operand(const std::optional<at::Tensor>& operand);

}  // namespace fusekit
