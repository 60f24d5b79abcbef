#include "common/column_tile_plan.h"

#include <algorithm>
#include <limits>

#include "common/arithmetic.h"

namespace fusekit {

ColumnTilePlan plan_column_tiles(int64_t rows, int64_t width, DType dtype, bool sums_columns,
                                 const DeviceInfo& device) {
  const int64_t vectors = ceil_div(width, vector_length(dtype));

  ColumnTilePlan plan;
  plan.threads_per_row = ceil_pow2(static_cast<int>(std::min<int64_t>(vectors, kWarpSize)));
  plan.rows_per_cta = ColumnTilePlan::kThreads / plan.threads_per_row;
  plan.column_tiles = static_cast<int>(ceil_div(vectors, plan.threads_per_row));
  plan.first_wave = ColumnTilePlan::kResidentCtas * device.sm_count;

  const int64_t steps = ceil_div(rows, plan.rows_per_cta * ColumnTilePlan::kRowsInFlight);
  // Short CTAs even out the SMs' speeds, but each CTA adds a row of partial sums to be written and read again.
  constexpr int kStepsPerSum = 8;
  constexpr int kMostSummingWaves = 32;
  const int64_t waves =
      std::clamp<int64_t>(steps * plan.column_tiles / kStepsPerSum / plan.first_wave, 1, kMostSummingWaves);
  const int64_t most_ctas = sums_columns ? waves * plan.first_wave : std::numeric_limits<int>::max();
  plan.row_splits = static_cast<int>(std::clamp<int64_t>(most_ctas / plan.column_tiles, 1, steps));
  return plan;
}

}  // namespace fusekit
