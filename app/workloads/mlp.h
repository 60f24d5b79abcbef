#pragma once

#include "fusekit/activation.h"
#include "run/problem.h"

namespace fusekit::app {

struct MlpCase {
  Shape x;  ///< `[..., width]`
  std::int64_t hidden = 0;
  Activation activation = Activation::Silu;
  bool gated = true;
  bool bias = false;
  bool residual = false;
  bool recompute = false;
  bool tf32 = false;
};

/// The inputs are x and then those of the schema's tensors that the case has, in the schema's order.
Problem mlp_problem(const MlpCase& mlp, at::ScalarType dtype);

}  // namespace fusekit::app
