// An operand whose pitch or address TMA refuses, such as a weight with a K of 2730, reaches the Hopper kernels through
// a padded copy, unless the kernels load it by cp.async. These pure functions say what the copy looks like, and when a
// copy pays.
#pragma once

#include "gemm/problem.h"

namespace fusekit {

/// Whether TMA can fetch `matrix` neither by rows nor by columns.
bool needs_padding(const Matrix& matrix, DType dtype);

/// Whether the copy of `matrix` is column-major, as the matrix itself is.
constexpr bool pads_columns(const Matrix& matrix) { return matrix.row_stride == 1 && matrix.column_stride != 1; }

/// The elements from one row of a copy to the next.
int64_t padded_pitch(int64_t columns, DType dtype);

/// `problem` with the layouts of its operands' copies, and no addresses for those.
GemmProblem with_padded_operands(GemmProblem problem);

/// The same for a alone.
GemmProblem with_padded_a(GemmProblem problem);

/// The number of elements that padding would copy.
int64_t padded_elements(const GemmProblem& problem);

/// Whether b, which TMA cannot address, is better loaded by cp.async than copied. The problem needs its outputs.
bool reads_b_in_place(const GemmProblem& problem);

/// Whether a is then better loaded by cp.async too, than copied. The problem needs its outputs.
bool reads_both_in_place(const GemmProblem& problem);

/// Whether the copies and a Hopper kernel together are faster than cuBLAS on the operands as they lie.
bool padding_pays(const GemmProblem& problem);

}  // namespace fusekit
