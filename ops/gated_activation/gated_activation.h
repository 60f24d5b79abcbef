// h = activation(gate) * up and its gradients, as passes over tensors that the caller has allocated. `mlp` uses the
// passes where its products have no such epilogue. Without `up`, h is the activation alone.
#pragma once

#include "common/tensors.h"
#include "fusekit/activation.h"

namespace fusekit {

class GpuCall;

Activation check_gated_activation(const at::Tensor& gate, const at::Tensor& up, std::string_view activation);

/// Any of the results may be undefined. A gradient may be the tensor that it is the gradient of.
struct GateGradients {
  at::Tensor gate;
  at::Tensor up;
  at::Tensor h = {};  ///< the forward's result, rebuilt
};

/// Checks the arguments of the backward op and allocates its results.
GateGradients allocate_gate_gradients(const at::Tensor& grad, const at::Tensor& gate, const at::Tensor& up,
                                      std::array<bool, 2> wanted);

void gate_with_aten(Activation activation, const at::Tensor& gate, const at::Tensor& up, const at::Tensor& h);

void gate_backward_with_aten(Activation activation, const at::Tensor& dh, const at::Tensor& gate, const at::Tensor& up,
                             const GateGradients& results);

void gate_on_gpu(GpuCall& call, Activation activation, const at::Tensor& gate, const at::Tensor& up,
                 const at::Tensor& h);

void gate_backward_on_gpu(GpuCall& call, Activation activation, const at::Tensor& dh, const at::Tensor& gate,
                          const at::Tensor& up, const GateGradients& results);

}  // namespace fusekit
