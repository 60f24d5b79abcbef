// Which GEMMs the matrix-vector kernel takes, and with how many warps. Pure functions of the problem.
#pragma once

#include "gemm/problem.h"

namespace fusekit {

inline constexpr int kMostGemvRows = 8;
inline constexpr int kMostGemvWarps = 16;

/// The adjacent columns of the output that a CTA computes.
inline constexpr int kGemvColumns = 4;

/// The elements of each row that a lane has in flight. With the most rows, registers run short.
constexpr int gemv_depth(int64_t rows) { return rows > kMostGemvRows / 2 ? 4 : 8; }

/// The kernel has the portable families, and those with two products side by side.
constexpr bool has_gemv(const EpilogueTraits& family) {
  return !family.hopper_only || family.products == Products::SideBySide;
}

/// Whether a has few rows, and b is K-major but cannot reach the tensor cores by TMA. `tf32` says whether fp32 may use
/// the tensor cores at all.
bool suits_gemv(const GemmProblem& problem, bool tf32);

/// The warps that share each of a CTA's products along K.
int gemv_warps(const GemmProblem& problem, int sm_count);

}  // namespace fusekit
