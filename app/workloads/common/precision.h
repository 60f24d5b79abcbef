#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit::app {

/// In fp32, unless it is fp64 already. With this, one formula serves as the `torch` baseline and as the reference.
inline at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

}  // namespace fusekit::app
