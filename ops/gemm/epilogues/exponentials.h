// The output layer's product with the softmax's exponentials and their sums as its epilogue; see loss/segments.h.
#pragma once

#include "gemm/epilogue.h"
#include "loss/segments.h"

namespace fusekit {

struct Exponentials {
  static constexpr EpilogueTraits kTraits{
      .name = "exponentials",
      .hopper_only = true,
      .inputs = {InputShape::Row},
      .outputs = 2,  // the second is the soft cap's tanh
      .live_extents = true,
      .idempotent = false,
      .cycles_per_value = 12,
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {128, 128, Schedule::PingPong},
                {64, 128, Schedule::Solo}},
  };

  using Arguments = Exponentiation;

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& values);
};

}  // namespace fusekit
