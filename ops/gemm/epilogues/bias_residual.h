// out = a @ b + bias + residual: a transformer's output or down projection, with its skip connection.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct BiasResidual {
  static constexpr EpilogueTraits kTraits{
      .name = "bias_residual",
      .inputs = {InputShape::Row, InputShape::Matrix},
      .only_adds = true,
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 192, Schedule::Cooperative},
                {128, 160, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 96, Schedule::Cooperative},
                {128, 64, Schedule::Cooperative},
                {128, 128, Schedule::PingPong},
                {64, 128, Schedule::Solo},
                {64, 96, Schedule::Solo},
                {64, 64, Schedule::Solo},
                {64, 32, Schedule::Solo},
                swapping_tile(128, 224),
                swapping_tile(128, 184),
                swapping_tile(128, 152),
                swapping_tile(128, 96)},
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& values) {
    values.combine(Input<0>{}, [](const auto& value, const auto& bias) { return value + bias; });
    values.combine(Input<1>{}, [](const auto& value, const auto& residual) { return value + residual; });
  }
};

}  // namespace fusekit
