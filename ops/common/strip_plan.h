// The launch plan of element-wise kernels with a per-column operand or sum.
//
// A thread keeps to one vector of columns and walks down the rows, so what belongs to its columns stays in registers.
// A block is `lanes` vectors wide and `height` rows tall. The matrix is cut into `strips` of columns, and `parts`
// blocks take turns at each strip's rows.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"

namespace fusekit {

struct StripPlan {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 3;  ///< on one SM
  static constexpr int kRowsInFlight = 2;    ///< rows that a thread loads before it uses the first

  int lanes = 0;
  int height = 0;
  int strips = 0;
  int parts = 0;
  int first_wave = 0;  ///< blocks that may start while the kernel before still runs, and so should prefetch

  /// The number of rows of partial column sums; 0 if the kernel writes the result itself.
  [[nodiscard]] constexpr int partial_rows() const { return parts > 1 ? parts : 0; }
};

/// A kernel that sums its columns gets fewer, longer blocks, as each leaves a row of partial sums.
StripPlan plan_strips(int64_t rows, int64_t width, DType dtype, bool sums_columns, const DeviceInfo& device);

}  // namespace fusekit
