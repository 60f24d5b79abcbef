#include "common/strip_plan.h"

#include <algorithm>
#include <limits>

#include "common/arithmetic.h"

namespace fusekit {

StripPlan plan_strips(int64_t rows, int64_t width, DType dtype, bool sums_columns, const DeviceInfo& device) {
  const int64_t vectors = ceil_div(width, vector_length(dtype));

  StripPlan plan;
  plan.lanes = ceil_pow2(static_cast<int>(std::min<int64_t>(vectors, kWarpSize)));
  plan.height = StripPlan::kThreads / plan.lanes;
  plan.strips = static_cast<int>(ceil_div(vectors, plan.lanes));
  plan.first_wave = StripPlan::kResidentBlocks * device.sm_count;

  const int64_t steps = ceil_div(rows, plan.height * StripPlan::kRowsInFlight);
  // Short blocks even out the SMs' speeds, but each adds a row of partial sums to be written and read again.
  constexpr int kStepsPerSum = 8;
  constexpr int kMostSummingWaves = 32;
  const int64_t waves = std::clamp<int64_t>(steps * plan.strips / kStepsPerSum / plan.first_wave, 1, kMostSummingWaves);
  const int64_t most_blocks = sums_columns ? waves * plan.first_wave : std::numeric_limits<int>::max();
  plan.parts = static_cast<int>(std::clamp<int64_t>(most_blocks / plan.strips, 1, steps));
  return plan;
}

}  // namespace fusekit
