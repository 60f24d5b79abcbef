// out = (a @ b + an fp32 subtotal) * a factor that lies in device memory: the last of the products that add up to the
// gradient of the loss's weight.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct ScaledTotal {
  static constexpr EpilogueTraits kTraits{
      .name = "scaled_total",
      .hopper_only = true,
      .inputs = {InputShape::Matrix},
      .fp32_inputs = true,
      .live_extents = true,
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 192, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 64, Schedule::Solo}},
  };

  struct Arguments {
    const float* factor;
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& values) {
    const float factor = *values.arguments().factor;
    values.combine(Input<0>{}, [](float value, float subtotal) { return value + subtotal; });
    values.map([factor](float value) { return value * factor; });
  }
};

}  // namespace fusekit
