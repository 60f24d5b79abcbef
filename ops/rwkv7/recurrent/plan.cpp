#include "rwkv7/recurrent/plan.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit::rwkv7::recurrent {

Plan make_plan(const Sequences& sequences, int64_t count, int64_t heads, int size, bool backward,
               const DeviceInfo& device) {
  Plan plan{{sequences, count, kSegmentLength, kSegmentLength},
            1,
            size,
            *std::ranges::lower_bound(kPaddedSizes, size),
            backward};

  // Heads go in even groups to save memory, as long as each group still fills the device.
  constexpr int64_t kFloatsNotWorthSaving = int64_t{1} << 26;
  constexpr int64_t kStateFloatsToFillAnSm = 4096;
  const int64_t least = std::max(kFloatsNotWorthSaving / plan.scratch_floats(),
                                 ceil_div(device.sm_count * kStateFloatsToFillAnSm, count * plan.state_floats()));
  plan.heads = ceil_div(heads, std::max<int64_t>(heads / least, 1));
  return plan;
}

}  // namespace fusekit::rwkv7::recurrent
