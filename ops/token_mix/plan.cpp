#include "token_mix/plan.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit::shift {
namespace {

Plan with_columns(int64_t width, DType dtype, int threads) {
  // A row of threads spans the padding of a row of partial sums too.
  const int64_t vectors = round_up(width, 8) / vector_length(dtype);
  Plan plan;
  plan.threads_per_row = ceil_pow2(static_cast<int>(std::min<int64_t>(vectors, kWarpSize)));
  plan.strips_per_cta = threads / plan.threads_per_row;
  plan.column_tiles = static_cast<int>(ceil_div(vectors, plan.threads_per_row));
  return plan;
}

void cut_rows(Plan& plan, int64_t rows, int64_t strip_rows) {
  plan.strip_rows = static_cast<int>(strip_rows);
  plan.row_splits = static_cast<int>(ceil_div(rows, strip_rows * plan.strips_per_cta));
}

}  // namespace

Plan plan_forward(int64_t rows, int64_t width, DType dtype, const DeviceInfo& device) {
  Plan plan = with_columns(width, dtype, Plan::kForwardThreads);
  plan.first_wave = kThreadsPerSm / Plan::kForwardThreads * device.sm_count;
  cut_rows(plan, rows, Plan::kForwardRows);
  return plan;
}

Plan plan_backward(int64_t rows, int64_t width, DType dtype, const DeviceInfo& device) {
  Plan plan = with_columns(width, dtype, Plan::kBackwardThreads);
  plan.first_wave = Plan::kBackwardCtasPerSm * device.sm_count;
  // A strip also reads the row after its last, so strips are long. Whole waves of CTAs keep every SM busy to the end.
  constexpr int kLongestStrip = 64;
  const int64_t least_ctas = ceil_div(rows, kLongestStrip * plan.strips_per_cta) * plan.column_tiles;
  const int64_t row_splits = round_up(least_ctas, plan.first_wave) / plan.column_tiles;
  cut_rows(plan, rows, ceil_div(rows, row_splits * plan.strips_per_cta));
  return plan;
}

}  // namespace fusekit::shift
