#include "cumsum/plan.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit::scan {
namespace {

/// Enough tiles to pay for a block's start, and few enough to keep the last wave short.
constexpr int64_t kTilesPerShortSpan = 4;
/// A block walks this many tiles in the time that chaining them would add.
constexpr int64_t kMostTilesNeverChained = 6;

bool made_of_vectors(const Problem& problem) {
  const Layout& layout = problem.layout;
  int64_t steps = layout.columns.size | (layout.rows.size > 1 ? layout.rows.x_stride : 0);
  for (const Axis& axis : layout.batch) steps |= axis.x_stride;
  return problem.aligned && layout.columns.x_stride == 1 && layout.columns.y_stride == 1 &&
         steps % vector_length(problem.dtype) == 0;
}

TileKind choose_kind(const Problem& problem) {
  if (!made_of_vectors(problem)) return TileKind::Staged;
  const int64_t columns = problem.layout.columns.size;
  const int64_t vectors = columns / vector_length(problem.dtype);
  if (problem.algorithm == Algorithm::Matmul && vectors >= kStripVectors / 2) return TileKind::Matmul;
  // A part-filled strip idles threads. Staging idles none, and keeps to 16-byte accesses if a tile is one run.
  const bool one_run = columns <= kMaxTileColumns && problem.layout.rows.x_stride == columns;
  return vectors % kStripVectors != 0 && (one_run || vectors == 1) ? TileKind::Staged : TileKind::Vector;
}

void shape_tiles(Plan& plan, DType dtype) {
  if (plan.kind == TileKind::Staged) {
    plan.tile_columns = static_cast<int>(std::min<int64_t>(plan.layout.columns.size, kMaxTileColumns));
    plan.tile_rows = kThreads / plan.tile_columns * kStagedRowsPerThread;
  } else {
    plan.tile_columns = kStripVectors * vector_length(dtype);
    plan.tile_rows = kThreads / kStripVectors * kVectorRowsPerThread;
  }
}

/// Makes the innermost batch axis part of the rows, so that matrices shorter than a tile can share one.
void stack_matrices(Plan& plan) {
  Layout& layout = plan.layout;
  if (!layout.rows.runs_into(layout.batch[0])) return;
  layout.rows.size *= layout.batch[0].size;
  for (int axis = 1; axis < Layout::kMaxBatchAxes; ++axis) layout.batch[axis - 1] = layout.batch[axis];
  layout.batch[Layout::kMaxBatchAxes - 1] = {};
  if (plan.period % plan.chunk == 0) plan.period = layout.rows.size;  // the chunks alone mark every restart
}

/// Rows between the restarts that the host knows of.
int64_t restart_interval(const Plan& plan, bool has_offsets) {
  return has_offsets || plan.period < plan.layout.rows.size ? plan.period : plan.chunk;
}

}  // namespace

Plan make_plan(const Problem& problem, int sm_count) {
  Plan plan;
  plan.layout = problem.layout;
  plan.period = problem.layout.rows.size;
  plan.chunk = std::min(problem.chunk_size.value_or(plan.period), plan.period);
  plan.kind = choose_kind(problem);
  shape_tiles(plan, problem.dtype);
  if (!problem.has_offsets && plan.period < kTilesPerShortSpan * plan.tile_rows) stack_matrices(plan);
  plan.strips_per_matrix = ceil_div(plan.layout.columns.size, plan.tile_columns);
  plan.strips = plan.strips_per_matrix * plan.layout.matrices();
  plan.first_wave = 4 * sm_count;

  const int64_t rows = plan.layout.rows.size;
  const int64_t interval = restart_interval(plan, problem.has_offsets);
  const int64_t tiles = plan.strips * ceil_div(rows, plan.tile_rows);
  const int64_t tiles_per_span = std::clamp<int64_t>(tiles / (int64_t{4} * plan.first_wave), 1, kTilesPerShortSpan);
  plan.span_rows = std::min(std::max<int64_t>(tiles_per_span * plan.tile_rows / interval, 1) * interval, rows);

  // A block of vectors loads one tile while it sums another. Staged tiles overlap only between blocks.
  const int64_t enough_blocks = plan.kind == TileKind::Staged ? 2 * sm_count : 3 * sm_count / 4;
  plan.chained = plan.strips * ceil_div(rows, plan.span_rows) < enough_blocks &&
                 plan.span_rows > kMostTilesNeverChained * plan.tile_rows;
  if (plan.chained) plan.span_rows = plan.tile_rows;
  plan.spans = ceil_div(rows, plan.span_rows);
  return plan;
}

std::string path_name(const Plan& plan) {
  std::string name = plan.kind == TileKind::Matmul ? "cumsum_matmul" : "cumsum_scan";
  if (plan.kind == TileKind::Staged) name += "_staged";
  if (plan.chained) name += "_chained";
  return name;
}

}  // namespace fusekit::scan
