// wkv7's recurrence in plain ATen calls, in the inputs' dtype. Each function takes r, w, k, v, a and b of `[B, T, H,
// D]` with T >= 1, and the first state. It returns y and the last state.
#pragma once

#include "run/problem.h"

namespace fusekit::app {

/// The definition, token by token. Autograd keeps every state.
Tensors wkv7_by_tokens(const Tensors& tokens, const at::Tensor& first_state);

/// The same values from matrix products on chunks of 64 tokens. Each chunk's product of decays must have an inverse in
/// the dtype: fp32 takes any w down to -1.3, and fp64 down to -11.
Tensors wkv7_by_chunks(const Tensors& tokens, const at::Tensor& first_state);

}  // namespace fusekit::app
