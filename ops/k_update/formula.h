// k_update in plain ATen: the CPU path in fp32, and in fp64 the reference that the CUDA kernels are checked against.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit::formula {

inline at::Tensor k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  return k.mul(a.sub(1).mul(ka.flatten()).add(1));
}

}  // namespace fusekit::formula
