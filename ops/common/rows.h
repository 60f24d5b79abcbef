// A tensor seen as rows of its last dimension, in a form that kernels can take.
#pragma once

#include <cstdint>

namespace fusekit {

/// Up to three outer dimensions with any strides. All strides count elements.
struct Rows {
  void* data = nullptr;  ///< null for an operand that is left out
  const char* storage_end = nullptr;
  int64_t column_stride = 1;
  int64_t inner_stride = 0;
  int64_t middle_stride = 0;
  int64_t outer_stride = 0;
  uint32_t inner_size = 0;  ///< 0 when `inner_stride` alone leads from row to row
  uint32_t middle_size = 1;
  bool vectorized = true;  ///< every row is a whole number of aligned, contiguous 16-byte vectors
};

template <typename... Operands>
constexpr bool all_vectorized(const Operands&... operands) {
  return (operands.vectorized && ...);
}

template <typename... Operands>
constexpr bool all_rows_contiguous(const Operands&... operands) {
  return ((operands.column_stride == 1) && ...);
}

}  // namespace fusekit
