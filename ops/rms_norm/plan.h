// How the norms' rows are spread over threads.
//
// Thread x of a row takes vectors x, x + threads, x + 2 * threads and so on. `threads` depends on the width alone,
// which fixes the order of a row's sums: its bits do not change with the batch around it, nor with its alignment.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"

namespace fusekit {

struct NormPlan {
  static constexpr int kMaxForwardThreads = 1024;
  static constexpr int kMaxBackwardThreads = 512;
  static constexpr int kMaxVectors = 4;

  int threads = 0;     ///< for one row: a power of two up to a warp, or whole warps
  int vectors = 0;     ///< that a thread holds: 1, 2 or 4; 0 if the row is too wide for registers and is read twice
  int height = 0;      ///< rows that a block works on at once
  int blocks = 0;      ///< each takes every `blocks`-th group of rows
  int first_wave = 0;  ///< blocks that may start while the kernel before still runs, and so should prefetch
};

/// `vectorized` says that every operand has aligned, contiguous rows; only such rows are held in registers.
NormPlan plan_norm_forward(int64_t rows, int64_t width, DType dtype, bool vectorized, const DeviceInfo& device);

NormPlan plan_norm_backward(int64_t rows, int64_t width, DType dtype, bool vectorized, const DeviceInfo& device);

/// The number of partial rows of the weight's gradient that the backward leaves; 0 if it writes the result itself.
constexpr int weight_gradient_parts(const NormPlan& plan) {
  if (plan.vectors == 0) return plan.blocks * plan.height;
  return plan.blocks > 1 ? plan.blocks : 0;
}

}  // namespace fusekit
