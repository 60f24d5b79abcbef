// The activations on tensors, as linear and matmul use them.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <tuple>

#include "activation/properties.h"
#include "common/checks.h"

namespace fusekit {

/// `parse_activation`, with the op's name in the error.
Activation check_activation(const Checks& checks, std::string_view name);

/// The activation through ATen, for the CPU path.
at::Tensor activate_with_aten(Activation activation, const at::Tensor& z);

/// The gradient of the pre-activation `z` through ATen, for the CPU path.
at::Tensor backpropagate_with_aten(Activation activation, const at::Tensor& grad, const at::Tensor& z);

/// `activation_backward`'s first result in differentiable ATen calls.
at::Tensor plain_activation_backward(Activation activation, const at::Tensor& grad, const at::Tensor& saved);

/// Takes the gradient of an activation's `[M, N]` output. Returns the input's gradient and that gradient's column sums,
/// each if wanted. `saved` is the output or the pre-activation, as `needs_preactivation` says.
std::tuple<at::Tensor, at::Tensor> activation_backward(const at::Tensor& grad, const std::optional<at::Tensor>& saved,
                                                       std::string_view activation, std::array<bool, 2> wanted);

/// A bias's gradient: `activation_backward` without an activation.
at::Tensor column_sums(const at::Tensor& grad);

Activation check_activation_backward(const at::Tensor& grad, const std::optional<at::Tensor>& saved,
                                     std::string_view name);

}  // namespace fusekit
