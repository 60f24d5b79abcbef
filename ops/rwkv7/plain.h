// wkv7 and rwkv7_mix as differentiable ATen calls, a token at a time; common/derivatives.h says when they run.
#pragma once

#include "rwkv7/arguments.h"

namespace fusekit::rwkv7 {

/// The output and the last state.
TensorPair plain(const Arguments& arguments);

}  // namespace fusekit::rwkv7
