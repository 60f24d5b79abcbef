// The plan for plain sums along contiguous lines, of a tensor that L2 holds. Such a scan is bound by latency, so it has
// kernels of its own with few instructions and no look-back (line_kernels.cu).
#pragma once

#include <cstdint>
#include <optional>

#include "cumsum/plan.h"

namespace fusekit::scan {

struct LinePlan {
  static constexpr int kRunLength = 4;  ///< consecutive elements that a thread loads at once
  static constexpr int kRunsPerThread = 4;
  static constexpr int kTileLength = kThreads * kRunsPerThread * kRunLength;

  int lines = 0;
  int length = 0;
  int64_t x_stride = 0;  ///< from line to line
  int64_t y_stride = 0;
  int threads_per_line = 0;  ///< a power of two; kThreads where a line has several tiles
  int tiles = 0;             ///< of one line

  [[nodiscard]] constexpr int lines_per_cta() const { return kThreads / threads_per_line; }
  /// A total for every tile, where a line has several.
  [[nodiscard]] constexpr int64_t scratch_floats() const { return tiles > 1 ? int64_t{lines} * tiles : 0; }
};

/// The plan, or nothing if the lines are not contiguous, restart, change dtype or are too large.
std::optional<LinePlan> make_line_plan(const Problem& problem);

}  // namespace fusekit::scan
