// out = activation(a @ b + bias + addend): the forward of linear and matmul, and with nothing added, their gradients.
// The addend is a matrix, such as a transformer's skip connection.
#pragma once

#include "gemm/epilogue.h"

namespace fusekit {

struct BiasActivation {
  static constexpr EpilogueTraits kTraits{
      .name = "bias_activation",
      .inputs = {InputShape::Row, InputShape::Matrix},
      .outputs = 2,  // the second is the pre-activation
      .reduction = Reduction::RowSumsOfA,
      .only_adds = true,
      .tiles = TileSet::all(),
  };

  template <typename Values>
  FUSEKIT_EPILOGUE static void apply(Values& values) {
    values.combine(Input<0>{}, [](const auto& value, const auto& bias) { return value + bias; });
    values.combine(Input<1>{}, [](const auto& value, const auto& addend) { return value + addend; });
    values.activate(Output<1>{});
  }
};

}  // namespace fusekit
