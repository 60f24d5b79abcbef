#pragma once

#include <algorithm>

#include "common/arithmetic.h"
#include "gemm/problem.h"

namespace fusekit {

/// Whether TMA can store to `matrix`. A store is clipped to whole 16 bytes, so a row that ends within them needs a
/// pitch with room for the rest. That holds for a single row too, although its pitch is otherwise free.
inline bool takes_tma_stores(const Matrix& matrix, DType dtype) {
  const int64_t stored_columns = round_up(matrix.columns, vector_length(dtype));
  return has_tma_rows(matrix, dtype) && stored_columns <= std::max(matrix.columns, matrix.row_stride);
}

}  // namespace fusekit
