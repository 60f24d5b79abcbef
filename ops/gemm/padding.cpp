#include "gemm/padding.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "gemm/plan.h"

namespace fusekit {

bool needs_padding(const Matrix& matrix, DType dtype) {
  return matrix.rows > 0 && matrix.columns > 0 && std::max(matrix.rows, matrix.columns) <= kMaxTmaExtent &&
         !has_tma_rows(matrix, dtype) && !has_tma_rows(matrix.transposed(), dtype);
}

int64_t padded_pitch(int64_t columns, DType dtype) {
  // TMA is fastest on whole cache lines. Short rows get whole sectors, which waste less memory.
  constexpr int kSectorBytes = 32;
  const int64_t bytes = columns * size_of(dtype);
  return round_up(bytes, bytes < int64_t{4} * kTileKBytes ? kSectorBytes : kTileKBytes) / size_of(dtype);
}

GemmProblem with_padded_operands(GemmProblem problem) {
  for (Matrix* matrix : {&problem.a, &problem.b}) {
    if (!needs_padding(*matrix, problem.dtype)) continue;
    *matrix = pads_columns(*matrix)
                  ? Matrix{nullptr, matrix->rows, matrix->columns, 1, padded_pitch(matrix->rows, problem.dtype)}
                  : Matrix{nullptr, matrix->rows, matrix->columns, padded_pitch(matrix->columns, problem.dtype), 1};
  }
  return problem;
}

GemmProblem with_padded_a(GemmProblem problem) {
  problem.a = with_padded_operands(problem).a;
  return problem;
}

int64_t padded_elements(const GemmProblem& problem) {
  return (needs_padding(problem.a, problem.dtype) ? problem.m() * problem.k() : 0) +
         (needs_padding(problem.b, problem.dtype) ? problem.k() * problem.n() : 0);
}

bool reads_b_in_place(const GemmProblem& problem) {
  if (problem.m() > kFewRows || !needs_padding(problem.b, problem.dtype)) return false;
  const std::optional<GemmLayout> layout = gemm_layout(with_padded_a(problem));
  // Realigned loads pay most where they bring b once, for a single row of tiles, and a copy would leave L2.
  constexpr int64_t kMostRealignedRows = 128;
  constexpr int64_t kMostCachedElements = int64_t{1} << 24;
  return layout &&
         (!layout->realigned || (problem.m() <= kMostRealignedRows && problem.k() * problem.n() > kMostCachedElements));
}

bool reads_both_in_place(const GemmProblem& problem) {
  // A copy of a costs a launch, and leaves b to three warps where four would load both.
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  return reads_b_in_place(problem) && layout && !layout->realigned;
}

bool padding_pays(const GemmProblem& problem) {
  // The odd pitch of an MN-major operand is the output's too.
  const auto odd_along_mn = [&](const Matrix& operand) {
    return needs_padding(operand, problem.dtype) && pads_columns(operand);
  };
  if (problem.k() <= kShortK && (odd_along_mn(problem.a) || odd_along_mn(problem.b.transposed()))) return false;

  // On unaligned operands cuBLAS multiplies several times more slowly than our kernels, but reads memory nearly as
  // fast. So a copy pays when each copied element enters many multiplications.
  constexpr double kLeastReuse = 48;
  const double multiplications = static_cast<double>(problem.m() * problem.n()) * static_cast<double>(problem.k());
  return multiplications >= kLeastReuse * static_cast<double>(padded_elements(problem));
}

}  // namespace fusekit
