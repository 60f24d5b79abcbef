#include "gemm/gemv_plan.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "gemm/padding.h"

namespace fusekit {

bool suits_gemv(const GemmProblem& problem, bool tf32) {
  const Matrix weight = problem.b.transposed();
  const bool in_fp32 = problem.dtype == DType::Float;
  // With more rows, whole words by cp.async and the tensor cores are faster.
  const int most_rows = !in_fp32 && has_word_rows(weight, problem.dtype) ? kMostGemvRows / 2 : kMostGemvRows;
  // No two CTAs share a sum, so a long K needs enough columns to spread over the SMs.
  constexpr int64_t kMostKPerColumn = 64;
  const bool fits = problem.m() <= most_rows && problem.k() > 0 && problem.k() <= kMostKPerColumn * weight.rows;
  const bool is_readable = has_contiguous_rows(problem.a) && has_contiguous_rows(weight) &&
                           (problem.second_b.data == nullptr || has_contiguous_rows(problem.second_b.transposed()));
  return fits && is_readable && has_gemv(*problem.epilogue) && problem.may_split_k &&
         (needs_padding(weight, problem.dtype) || (in_fp32 && !tf32));
}

int gemv_warps(const GemmProblem& problem, int sm_count) {
  constexpr int64_t kResidentWarps = 16;
  const int products = problem.epilogue->products_side_by_side();
  const int64_t in_one_wave = sm_count * kResidentWarps / (ceil_div(problem.b.columns, kGemvColumns) * products);
  // Over several waves, short CTAs leave less of a tail. But every warp ends with a sum over its lanes for each row.
  const int64_t fewest = ceil_div(int64_t{4}, problem.m());
  const int64_t with_work = ceil_div(problem.k(), gemv_depth(problem.m()) * kWarpSize);
  return static_cast<int>(std::min<int64_t>({std::max(in_one_wave, fewest), with_work, kMostGemvWarps / products}));
}

}  // namespace fusekit
