// A GEMM as the kernels see it. This header needs neither LibTorch nor CUDA.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "fusekit/activation.h"

namespace fusekit {

struct Matrix {
  void* data = nullptr;  ///< null for an operand that is left out
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;  ///< in elements; 0 where the matrix is broadcast
  int64_t column_stride = 0;

  [[nodiscard]] constexpr Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// out = activation(a @ b + addend). `preactivation`, if not null, has out's layout and gets the activation's input.
struct GemmProblem {
  DType dtype = DType::Half;
  Matrix a;
  Matrix b;
  Matrix out;
  Matrix addend;
  Matrix preactivation;
  Activation activation = Activation::None;
  void* a_row_sums = nullptr;  ///< if not null, gets a's m sums along K; see `sums_rows`
  bool may_split_k = true;

  [[nodiscard]] constexpr int64_t m() const { return a.rows; }
  [[nodiscard]] constexpr int64_t n() const { return b.columns; }
  [[nodiscard]] constexpr int64_t k() const { return a.columns; }

  /// The same work as out^T = b^T @ a^T, without the sums of rows.
  [[nodiscard]] constexpr GemmProblem transposed() const {
    return {
        dtype,      b.transposed(), a.transposed(), out.transposed(), addend.transposed(), preactivation.transposed(),
        activation, nullptr,        may_split_k};
  }
};

/// A tile's last coordinate must fit an int.
inline constexpr int64_t kMaxTmaExtent = (int64_t{1} << 31) - 1024;

/// Whether TMA can fetch `matrix` row by row: rows are contiguous, and start on 16-byte boundaries.
inline bool has_tma_rows(const Matrix& matrix, DType dtype) {
  const int64_t pitch = matrix.row_stride * size_of(dtype);
  return (matrix.column_stride == 1 || matrix.columns == 1) &&
         (matrix.rows == 1 || (matrix.row_stride >= matrix.columns && pitch % kVectorBytes == 0)) &&
         reinterpret_cast<uintptr_t>(matrix.data) % kVectorBytes == 0 && matrix.rows <= kMaxTmaExtent &&
         matrix.columns <= kMaxTmaExtent;
}

}  // namespace fusekit
