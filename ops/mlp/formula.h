// mlp in plain ATen: in fp64, the reference that the CPU path and the CUDA kernels are checked against.
#pragma once

#include <ATen/ops/linear.h>

#include "activation/formula.h"

namespace fusekit {

/// The tensors of an MLP besides x. What a call leaves out is undefined.
struct MlpParameters {
  at::Tensor up_weight;
  at::Tensor down_weight;
  at::Tensor gate_weight = {};
  at::Tensor up_bias = {};
  at::Tensor gate_bias = {};
  at::Tensor down_bias = {};
  at::Tensor residual = {};
};

namespace formula {

/// The input of the activation.
inline at::Tensor mlp_preactivation(const at::Tensor& x, const MlpParameters& p) {
  return p.gate_weight.defined() ? at::linear(x, p.gate_weight, p.gate_bias) : at::linear(x, p.up_weight, p.up_bias);
}

inline at::Tensor mlp(const at::Tensor& x, const MlpParameters& p, Activation activation) {
  at::Tensor h = activate(mlp_preactivation(x, p), activation);
  if (p.gate_weight.defined()) h = h.mul(at::linear(x, p.up_weight, p.up_bias));
  const at::Tensor y = at::linear(h, p.down_weight, p.down_bias);
  return p.residual.defined() ? y.add(p.residual) : y;
}

}  // namespace formula
}  // namespace fusekit
