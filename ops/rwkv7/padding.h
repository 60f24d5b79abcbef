// Any head size on a path that takes only some: the heads are padded with zeros, which leave the other channels alone.
#pragma once

#include "rwkv7/arguments.h"

namespace fusekit::rwkv7 {

/// Both run `path` on copies with heads of `size`, and hand on the saved bytes as they are.
void padded_forward(const Path& path, int64_t size, const Arguments& arguments, const Outputs& outputs);
void padded_backward(const Path& path, int64_t size, const Arguments& arguments, const Upstream& upstream,
                     const Gradients& gradients);

}  // namespace fusekit::rwkv7
