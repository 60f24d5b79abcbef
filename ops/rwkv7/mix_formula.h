// rwkv7_mix as ATen calls around any path of wkv7, in fp32 or fp64. The backward repeats the forward, so nothing is
// saved.
#pragma once

#include "rwkv7/arguments.h"

namespace fusekit::rwkv7 {

void mix_forward(const Path& recurrence, const Arguments& arguments, const Outputs& outputs);

void mix_backward(const Path& recurrence, const Arguments& arguments, const Upstream& upstream,
                  const Gradients& gradients);

/// `kRecurrence` for wkv7, and for rwkv7_mix the formula around it.
template <const Path& kRecurrence>
Path path_around(const Arguments& arguments) {
  if (!arguments.is_mix()) return kRecurrence;
  return {[](const auto&... all) { mix_forward(kRecurrence, all...); },
          [](const auto&... all) { mix_backward(kRecurrence, all...); }};
}

}  // namespace fusekit::rwkv7
