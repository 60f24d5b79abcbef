// The launch plan of the recurrent kernels. A CTA takes one head of one sequence.
#pragma once

#include <cstdint>

#include "common/stream.h"

namespace fusekit::rwkv7 {

struct RecurrentPlan {
  static constexpr int kMostThreads = 256;
  static constexpr int kThreadsPerLine = 4;  ///< that share a row or a column of the state
  static constexpr int kChannelFloats = 8;   ///< staged for each channel of a token

  int64_t ctas = 0;
  int threads = 0;
  int size = 0;
  int pitch = 0;  ///< of a state's rows
  int staged_tokens = 0;

  /// A CTA's workspace holds the state and the staged tokens, and for the backward the state's gradient and two
  /// vectors. It lies in shared memory if it fits, and otherwise in scratch memory.
  int64_t workspace_floats = 0;
  bool in_shared_memory = false;

  /// For the backward: the tokens from checkpoint to checkpoint, and the checkpoints of all sequences and heads.
  int64_t interval = 0;
  int64_t checkpoints = 0;

  [[nodiscard]] constexpr int64_t state_floats() const { return int64_t{size} * pitch; }

  /// Scratch memory holds the checkpoints, then `interval` states for each CTA, and then the workspaces.
  [[nodiscard]] constexpr int64_t histories_offset() const { return checkpoints * state_floats(); }
  [[nodiscard]] constexpr int64_t workspaces_offset() const {
    return histories_offset() + ctas * interval * state_floats();
  }
  [[nodiscard]] constexpr int64_t scratch_floats() const {
    return workspaces_offset() + (in_shared_memory ? 0 : ctas * workspace_floats);
  }
};

/// `tokens` counts those of all sequences.
RecurrentPlan plan_recurrent(int64_t tokens, int64_t sequences, int64_t heads, int size, bool backward,
                             const DeviceInfo& device);

}  // namespace fusekit::rwkv7
