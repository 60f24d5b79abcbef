// The dgrad of a gated MLP's down projection: takes dh back through the gate, and rebuilds h for that projection's
// wgrad.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct GateGradient {
  static constexpr EpilogueTraits kTraits{
      .name = "gate_gradient",
      .hopper_only = true,
      .elementwise = true,
      .inputs = {InputShape::Matrix, InputShape::Matrix},
      .outputs = 3,
      .cycles_per_k_tile = 100,
      .tiles = {{128, 192, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 128, Schedule::Solo},
                {64, 64, Schedule::Solo}},
  };

  /// Returns the gradients of `gate` and of `up`, and h.
  template <typename Act>
  FUSEKIT_EPILOGUE static std::array<float, 3> element(Act activation, float dh, float gate, float up) {
    const float activated = activation(gate);
    return {activation.backward(dh * up, gate), dh * activated, activated * up};
  }
};

}  // namespace fusekit
