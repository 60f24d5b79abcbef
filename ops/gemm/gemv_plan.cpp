#include "gemm/gemv_plan.h"

#include <algorithm>
#include <bit>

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

// Short CTAs leave less of a tail, but every warp ends with a sum over its lanes for each row. So fewer rows get more
// warps, both on each SM and in each CTA.
int gemv_warps(const GemmProblem& problem, int sm_count) {
  const int products = problem.epilogue->products_side_by_side();
  const int64_t per_sm = std::max<int64_t>(48 / problem.m(), 16);
  const int64_t ctas = ceil_div(problem.b.columns, kGemvColumns);
  const int64_t to_fill_device = sm_count * per_sm / (ctas * products);
  const int64_t fewest = kMostGemvWarps / 2 / std::max<int64_t>(problem.m(), products);
  const auto wanted = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max(to_fill_device, fewest)));
  const int64_t with_work = ceil_div(problem.k(), gemv_depth(problem.m()) * kWarpSize);
  // The largest CTA takes over half of an SM's registers. Over several waves, the SM would idle between such CTAs.
  const int most = kMostGemvWarps / products / (ctas > sm_count ? 2 : 1);
  return static_cast<int>(std::min<int64_t>({wanted, with_work, most}));
}

}  // namespace fusekit
