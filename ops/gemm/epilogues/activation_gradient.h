// The dgrad of a plain MLP's down projection: takes dh back through the activation, and rebuilds h for that
// projection's wgrad.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct ActivationGradient {
  static constexpr EpilogueTraits kTraits{
      .name = "activation_gradient",
      .hopper_only = true,
      .elementwise = true,
      .inputs = {InputShape::Matrix},
      .outputs = 2,
      .cycles_per_k_tile = 100,
      .tiles = {{128, 192, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 128, Schedule::Solo},
                {64, 64, Schedule::Solo}},
  };

  /// Returns the gradient of `z`, and h.
  template <typename Act>
  FUSEKIT_EPILOGUE static std::array<float, 2> element(Act activation, float dh, float z) {
    return {activation.backward(dh, z), activation(z)};
  }
};

}  // namespace fusekit
