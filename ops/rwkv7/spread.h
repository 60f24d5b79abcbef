// Under PDL the first SMs to come free fill up with CTAs. A kernel of a few long CTAs would then leave the other SMs
// idle throughout, so it asks for more shared memory than it needs.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/arithmetic.h"
#include "common/stream.h"

namespace fusekit::rwkv7 {

/// The shared memory to ask for, at least `needed`, so that the SMs take even shares of `ctas` in waves of even size.
/// An SM can hold `resident` CTAs.
inline int shared_bytes_to_spread(int needed, int64_t ctas, int resident, const DeviceInfo& device) {
  const int64_t share = ceil_div(ctas, device.sm_count);
  const int64_t at_once = ceil_div(share, ceil_div(share, resident));
  return std::max(needed, static_cast<int>(device.shared_bytes / (at_once + 1)));
}

}  // namespace fusekit::rwkv7
