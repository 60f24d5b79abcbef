// The activations that linear and matmul fuse. This header needs neither LibTorch nor CUDA.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace fusekit {

/// At a kink, the gradient is the one PyTorch takes.
enum class Activation {
  None,
  Relu,
  LeakyRelu,    ///< slope 0.01 below zero
  Gelu,         ///< the erf form
  GeluTanh,     ///< the tanh approximation
  SquaredRelu,  ///< relu(z)^2
  StarRelu,     ///< 0.8944 * relu(z)^2 - 0.4472
  Smelu,        ///< 0 up to -2, (z + 2)^2 / 8 between, z from 2
  Silu,
};

/// The names that the dispatcher ops and the configs use, in the enum's order.
inline constexpr std::array<std::string_view, 9> kActivationNames = {
    "none", "relu", "leaky_relu", "gelu", "gelu_tanh", "squared_relu", "star_relu", "smelu", "silu"};

constexpr std::string_view to_string(Activation activation) {
  return kActivationNames.at(static_cast<std::size_t>(activation));
}

/// The inverse of `to_string`. Throws c10::Error for an unknown name.
Activation parse_activation(std::string_view name);

}  // namespace fusekit
