// h = activation(a @ b + gate bias) * (a @ second_b + up bias): the first product of a gated MLP.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct Gate {
  static constexpr EpilogueTraits kTraits{
      .name = "gate",
      .hopper_only = true,
      .products = Products::SideBySide,
      .inputs = {InputShape::Row, InputShape::Row},
      .outputs = 3,  // h, and the pre-activations of the gate and of up
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 192, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 192, Schedule::Solo},
                {64, 128, Schedule::Solo},
                {64, 64, Schedule::Solo},
                swapping_tile(256, 152),
                swapping_tile(256, 144),
                swapping_tile(256, 136)},
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& gate, Values& up) {
    gate.combine(Input<0>{}, [](float value, float bias) { return value + bias; });
    up.combine(Input<1>{}, [](float value, float bias) { return value + bias; });
    up.keep(Output<2>{});
    gate.activate(Output<1>{});
    gate.combine(up, [](float activated, float other) { return activated * other; });
  }
};

}  // namespace fusekit
