// The internal ops that an MLP has besides the GEMM op's own. All work on matrices.
//
// `z` is the input of the activation: the gate's projection, or without a gate the up projection. `up` is the other
// projection of a gated MLP, and is otherwise left out. In 16 bits, everything `[tokens, hidden]` has padded rows, so
// that TMA can address any hidden width.
#pragma once

#include <array>
#include <string_view>

#include "common/tensors.h"
#include "gated_activation/gated_activation.h"

namespace fusekit {

using TensorQuadruple = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

/// Returns h if `wanted[0]`, and z and up if `wanted[1]`.
TensorTriple mlp_hidden(const at::Tensor& x, const at::Tensor& z_weight, const OptionalTensor& up_weight,
                        const OptionalTensor& z_bias, const OptionalTensor& up_bias, std::string_view activation,
                        std::array<bool, 2> wanted);

/// From the gradient of the down projection's output, returns the gradients of z and up if `wanted[0]`, and h if
/// `wanted[1]`. With `overwrites`, the gradients are z and up themselves; see common/donation.h.
TensorTriple mlp_hidden_backward(const at::Tensor& dy, const at::Tensor& down_weight, const at::Tensor& z,
                                 const OptionalTensor& up, std::string_view activation, std::array<bool, 2> wanted,
                                 bool overwrites);

/// x's gradient in a gated MLP: dz @ z_weight + dup @ up_weight.
at::Tensor mlp_gated_dgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                           const at::Tensor& up_weight);

/// The gradients of a gated MLP's two first weights, and then of their biases if `with_biases`.
TensorQuadruple mlp_gated_wgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& x, bool with_biases);

/// The gradients of a linear layer's input, weight and bias, each if `wanted`. `x` is needed only for the weight's.
TensorTriple linear_gradients(const at::Tensor& dy, const at::Tensor& x, const at::Tensor& weight,
                              std::array<bool, 3> wanted);

// What the kernels for all devices share.

at::Tensor empty_hidden(const at::Tensor& like_rows, const c10::SymInt& hidden);

GateGradients allocate_hidden_gradients(const at::Tensor& z, const OptionalTensor& up, std::array<bool, 2> wanted,
                                        bool overwrites);

/// `mlp_gated_dgrad` and `mlp_gated_wgrad`, one product at a time.
at::Tensor gated_dgrad_in_turn(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                               const at::Tensor& up_weight);
TensorQuadruple gated_wgrad_in_turn(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& x, bool with_biases);

}  // namespace fusekit
