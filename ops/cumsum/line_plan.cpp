#include "cumsum/line_plan.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit::scan {

std::optional<LinePlan> make_line_plan(const Problem& problem) {
  // A long line is read twice, and the second reading should come from L2.
  constexpr int64_t kMostBytes = int64_t{24} << 20;
  const Layout& layout = problem.layout;
  const Axis& batch = layout.batch[0];
  const bool contiguous = layout.columns.size == 1 && layout.rows.x_stride == 1 && layout.rows.y_stride == 1;
  const bool restarts = problem.has_offsets || problem.chunk_size.value_or(layout.rows.size) < layout.rows.size;
  if (!contiguous || restarts || problem.out_dtype != problem.dtype || layout.matrices() != batch.size ||
      batch.size * layout.rows.size * size_of(problem.dtype) > kMostBytes) {
    return std::nullopt;
  }
  const auto length = static_cast<int>(layout.rows.size);
  const int threads = ceil_div(length, LinePlan::kRunsPerThread * LinePlan::kRunLength);
  return LinePlan{.lines = static_cast<int>(batch.size),
                  .length = length,
                  .x_stride = batch.x_stride,
                  .y_stride = batch.y_stride,
                  .threads_per_line = ceil_pow2(std::min(threads, kThreads)),
                  .tiles = ceil_div(length, LinePlan::kTileLength)};
}

}  // namespace fusekit::scan
