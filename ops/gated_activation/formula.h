// gated_activation in plain ATen: in fp64, the reference that the CPU path and the CUDA kernels are checked against.
#pragma once

#include "activation/formula.h"

namespace fusekit::formula {

inline at::Tensor gated_activation(const at::Tensor& gate, const at::Tensor& up, Activation activation) {
  return activate(gate, activation).mul(up);
}

}  // namespace fusekit::formula
