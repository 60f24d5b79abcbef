// The activations in plain ATen: the CPU path in fp32, and in fp64 the reference that the CUDA kernels are checked
// against. The constants are written out rather than taken from properties.h, so that a wrong one there fails a check.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/silu.h>

#include "fusekit/activation.h"

namespace fusekit::formula {

inline at::Tensor activate(const at::Tensor& z, Activation activation) {
  switch (activation) {
    case Activation::None:
      break;
    case Activation::Relu:
      return z.relu();
    case Activation::LeakyRelu:
      return at::leaky_relu(z, 0.01);
    case Activation::Gelu:
      return at::gelu(z);
    case Activation::GeluTanh:
      return at::gelu(z, "tanh");
    case Activation::SquaredRelu:
      return z.relu().square();
    case Activation::StarRelu:
      return z.relu().square().mul(0.8944).sub(0.4472);
    case Activation::Smelu:
      return z.where(z.ge(2), z.add(2).relu().square().div(8));
    case Activation::Silu:
      return at::silu(z);
  }
  return z;
}

}  // namespace fusekit::formula
