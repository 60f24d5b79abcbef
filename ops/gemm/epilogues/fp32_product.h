// out = a @ b, or out += a @ b, in fp32 from 16-bit operands: the loss's gradients, which are scaled only later.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct Fp32Product {
  static constexpr EpilogueTraits kTraits{
      .name = "fp32_product",
      .hopper_only = true,
      .fp32_outputs = true,
      .live_extents = true,
      .only_adds = true,
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 192, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 128, Schedule::Solo},
                {64, 64, Schedule::Solo}},
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& /*values*/) {}
};

}  // namespace fusekit
