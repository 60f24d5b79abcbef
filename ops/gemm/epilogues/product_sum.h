// out = a @ b + second_a @ second_b, rounded once: the gradient of a gated MLP's input, from two weights that lie
// apart.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct ProductSum {
  static constexpr EpilogueTraits kTraits{
      .name = "product_sum",
      .hopper_only = true,
      .products = Products::Summed,
      .only_adds = true,
      .tiles = {{128, 256, Schedule::Cooperative},
                {128, 224, Schedule::Cooperative},
                {128, 192, Schedule::Cooperative},
                {128, 160, Schedule::Cooperative},
                {128, 128, Schedule::Cooperative},
                {128, 96, Schedule::Cooperative},
                {128, 192, Schedule::PingPong},
                {64, 128, Schedule::Solo},
                {64, 64, Schedule::Solo}},
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& /*values*/) {}
};

}  // namespace fusekit
