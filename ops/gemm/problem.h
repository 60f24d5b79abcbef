// A GEMM as the kernels see it. This header needs neither LibTorch nor CUDA.
#pragma once

#include <array>
#include <cstdint>

#include "common/dtype.h"
#include "fusekit/activation.h"
#include "gemm/epilogues/bias_activation.h"

namespace fusekit {

struct Matrix {
  void* data = nullptr;  ///< null for an operand that is left out
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;  ///< in elements; 0 where the matrix is broadcast
  int64_t column_stride = 0;

  [[nodiscard]] constexpr Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  template <typename T>
  [[nodiscard]] constexpr T& at(int64_t row, int64_t column) const {
    return static_cast<T*>(data)[row * row_stride + column * column_stride];
  }
};

/// outputs = epilogue(a @ b, inputs). Every input is `[M, N]`, with strides of 0 where it is broadcast. All outputs
/// have one layout. An input or output that the call leaves out is null; only a `hopper_only` family may leave out
/// output 0.
struct GemmProblem {
  DType dtype = DType::Half;
  Matrix a;
  Matrix b;
  std::array<Matrix, kMaxEpilogueOutputs> outputs;
  std::array<Matrix, kMaxEpilogueInputs> inputs;
  const EpilogueTraits* epilogue = &BiasActivation::kTraits;  ///< in host memory: kernels know their family
  Activation activation = Activation::None;
  void* a_row_sums = nullptr;  ///< if not null, gets a's m sums along K; see `sums_rows`
  bool may_split_k = true;
  bool one_launch = false;   ///< reads operands of any alignment in place, and splits no K through a workspace
  bool alone = false;        ///< no other GEMM of the same op runs beside this GEMM, or overtakes it
  bool accumulates = false;  ///< adds to an fp32 output 0

  /// If not null, device memory holds how many of a's rows or columns count, which the host need not know. The other
  /// rows of the outputs get any values. Along K the operands must be zero from there to the end of a k-tile, or for
  /// one k-tile if nothing counts.
  const int* live_m = nullptr;
  const int* live_k = nullptr;

  Matrix second_a = {};  ///< see Products
  Matrix second_b = {};
  FamilyArguments family_arguments = {};

  [[nodiscard]] constexpr int64_t m() const { return a.rows; }
  /// N and K are the mainloop's, and so count both of two products.
  [[nodiscard]] constexpr int64_t n() const { return b.columns + (second_a.columns == 0 ? second_b.columns : 0); }
  [[nodiscard]] constexpr int64_t k() const { return a.columns + second_a.columns; }
  [[nodiscard]] constexpr DType output_dtype() const { return epilogue->output_dtype(dtype); }
  [[nodiscard]] constexpr const Matrix& out() const { return outputs[0]; }

  /// Whether this call's epilogue does no more than add the inputs.
  [[nodiscard]] constexpr bool only_adds() const {
    return epilogue->only_adds && activation == Activation::None && outputs[1].data == nullptr;
  }

  /// Whether output 0 overwrites an input, as in `dW += dz^T @ x`.
  [[nodiscard]] constexpr bool in_place() const {
    return out().data != nullptr && (inputs[0].data == out().data || inputs[1].data == out().data);
  }

  /// Whether an output element that is computed twice would be wrong.
  [[nodiscard]] constexpr bool needs_one_owner() const { return !epilogue->idempotent || accumulates || in_place(); }

  /// The same work as out^T = b^T @ a^T, without the sums of rows. Not for a `hopper_only` family.
  [[nodiscard]] constexpr GemmProblem transposed() const {
    GemmProblem turned = *this;
    turned.a = b.transposed();
    turned.b = a.transposed();
    for (Matrix& matrix : turned.outputs) matrix = matrix.transposed();
    for (Matrix& matrix : turned.inputs) matrix = matrix.transposed();
    turned.a_row_sums = nullptr;
    return turned;
  }
};

/// a @ b in fp32 in global memory, as the sum of `slices` row-major matrices.
struct Partials {
  float* data = nullptr;
  int slices = 1;
  int64_t pitch = 0;
  int64_t slice_stride = 0;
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

/// Whether warps can fetch `matrix` row by row.
constexpr bool has_contiguous_rows(const Matrix& matrix) {
  return (matrix.column_stride == 1 || matrix.columns == 1) && matrix.rows <= kMaxTmaExtent &&
         matrix.columns <= kMaxTmaExtent && matrix.row_stride <= kMaxTmaExtent;
}

/// Whether the rows of `matrix` are contiguous, and made of whole words, which are the least that cp.async moves.
inline bool has_word_rows(const Matrix& matrix, DType dtype) {
  constexpr int kWordBytes = 4;
  const int64_t offsets =
      (matrix.row_stride | matrix.columns) * size_of(dtype) | reinterpret_cast<intptr_t>(matrix.data);
  return has_contiguous_rows(matrix) && offsets % kWordBytes == 0;
}

}  // namespace fusekit
