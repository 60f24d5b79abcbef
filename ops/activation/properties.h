// What the CPU and GPU forms of the activations must agree on.
#pragma once

#include "fusekit/activation.h"

namespace fusekit {

inline constexpr double kLeakySlope = 0.01;
inline constexpr double kStarScale = 0.8944;
inline constexpr double kStarShift = -0.4472;
inline constexpr double kGeluTanhScale = 0.7978845608028654;  // sqrt(2 / pi)
inline constexpr double kGeluTanhCubic = 0.044715;

/// Whether the backward reads the activation's input. Other derivatives come from the output, which costs no memory.
/// The squares could be inverted too, but their outputs lose small values: to fp16's narrow range, or to star_relu's
/// shift.
constexpr bool needs_preactivation(Activation activation) {
  return activation != Activation::None && activation != Activation::Relu && activation != Activation::LeakyRelu &&
         activation != Activation::Smelu;
}

}  // namespace fusekit
