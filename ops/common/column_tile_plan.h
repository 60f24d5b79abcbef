// The launch plan of element-wise kernels with a per-column operand or sum.
//
// A thread keeps to one vector of columns and walks down the rows, so what belongs to its columns stays in registers. A
// CTA is `threads_per_row` vectors wide and `rows_per_cta` rows tall. The matrix is cut into `column_tiles`, and
// `row_splits` CTAs take turns at each column tile's rows.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"

namespace fusekit {

struct ColumnTilePlan {
  static constexpr int kThreads = 256;
  static constexpr int kResidentCtas = 3;  ///< on one SM
  static constexpr int kRowsInFlight = 2;  ///< rows that a thread loads before it uses the first

  int threads_per_row = 0;
  int rows_per_cta = 0;
  int column_tiles = 0;
  int row_splits = 0;
  int first_wave = 0;  ///< CTAs that may start under PDL while the previous kernel runs, and so should prefetch

  /// The number of rows of partial column sums; 0 if the kernel writes the result itself.
  [[nodiscard]] constexpr int partial_rows() const { return row_splits > 1 ? row_splits : 0; }
};

/// A kernel that sums its columns gets fewer, longer CTAs, as each CTA leaves a row of partial sums.
ColumnTilePlan plan_column_tiles(int64_t rows, int64_t width, DType dtype, bool sums_columns, const DeviceInfo& device);

}  // namespace fusekit
