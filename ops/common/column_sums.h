// Gradients of per-column parameters: each CTA leaves a row of fp32 partial sums, and a second, short kernel adds
// the rows in a fixed order. Atomics would save that launch but give different bits on every run.
#pragma once

#include <cstdint>

#include "common/arithmetic.h"
#include "common/dtype.h"
#include "common/stream.h"

namespace fusekit {

struct ColumnSums {
  void* result = nullptr;  ///< `[width]`, contiguous; null when the sums are not wanted
  DType dtype = DType::Float;
  int64_t width = 0;
  float* partials = nullptr;  ///< `[row_splits, pitch()]`; null when a single split goes straight to `result`
  int row_splits = 0;

  /// Partial rows are padded, so that every access to a partial row is a whole vector.
  [[nodiscard]] constexpr int64_t pitch() const { return round_up(width, 8); }
};

/// Adds the partial rows into the result. Does nothing without partial rows.
void finish_column_sums(const ColumnSums& sums, const Stream& stream);

/// The same for two results of one width, in one launch.
void finish_column_sums(const ColumnSums& first, const ColumnSums& second, const Stream& stream);

}  // namespace fusekit
