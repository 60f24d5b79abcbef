#include "rwkv7/recurrent_plan.h"

#include <algorithm>
#include <cmath>

#include "common/arithmetic.h"

namespace fusekit::rwkv7 {

RecurrentPlan plan_recurrent(int64_t tokens, int64_t sequences, int64_t heads, int size, bool backward,
                             const DeviceInfo& device) {
  RecurrentPlan plan;
  plan.ctas = sequences * heads;
  plan.threads = std::min(round_up(size * RecurrentPlan::kThreadsPerLine, kWarpSize), RecurrentPlan::kMostThreads);
  plan.size = size;
  plan.pitch = round_up(size + 8, 16) - 8;  // an odd multiple of 8, which spreads a warp's four rows over the banks
  constexpr int kStagedChannels = 512;
  plan.staged_tokens = std::max(kStagedChannels / size, 1);
  plan.workspace_floats = plan.state_floats() + int64_t{plan.staged_tokens} * size * RecurrentPlan::kChannelFloats;
  if (backward) {
    plan.workspace_floats += plan.state_floats() + int64_t{2} * plan.pitch;
    // The checkpoints and the states between two of them then take about the same memory, and together the least.
    plan.interval = static_cast<int64_t>(std::sqrt(tokens / sequences)) + 1;
    plan.checkpoints = tokens / plan.interval * heads;
  }
  plan.in_shared_memory = plan.workspace_floats * int64_t{sizeof(float)} <= device.shared_bytes;
  return plan;
}

}  // namespace fusekit::rwkv7
