// An MLP on matrices, with one autograd Function for the whole block.
#pragma once

#include "mlp/formula.h"

namespace fusekit {

/// The arguments have been checked. `x` is `[tokens, width]`, and a residual has x's dtype.
at::Tensor mlp_block(const at::Tensor& x, const MlpParameters& parameters, Activation activation, bool recompute);

}  // namespace fusekit
