#include "cumsum/plan.h"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.h"

namespace fusekit::scan {
namespace {

/// Several tiles share the cost of a CTA's start, as long as enough waves are left to hide the last wave.
constexpr int64_t kTilesPerShortSpan = 4;
constexpr int64_t kLeastWaves = 4;
constexpr int64_t kMostPrefetchStrips = 4;
/// 33 rows to a thread of a staged tile, so that a length that is a power of two just fits.
constexpr int kUsualBatches = 3;
/// Chained tiles spend much of their time waiting, so an SM should hold as many rows as it can.
constexpr int kChainedBatches = 5;

bool made_of_vectors(const Problem& problem) {
  const Layout& layout = problem.layout;
  int64_t steps = layout.columns.size | layout.rows.x_stride;
  for (const Axis& axis : layout.batch) steps |= axis.x_stride;
  return problem.aligned && layout.columns.x_stride == 1 && layout.columns.y_stride == 1 &&
         steps % vector_length(problem.dtype) == 0;
}

/// Whether a tile is one contiguous run, which staging moves in whole vectors.
bool one_run(const Layout& layout) {
  return layout.columns.size <= kMaxTileColumns && layout.rows.x_stride == layout.columns.size;
}

TileKind choose_kind(const Problem& problem) {
  if (!made_of_vectors(problem)) return TileKind::Staged;
  const int64_t vectors = problem.layout.columns.size / vector_length(problem.dtype);
  if (problem.algorithm == Algorithm::Matmul && vectors >= kStripVectors / 2) return TileKind::Matmul;
  // A part-filled strip idles threads, and staging idles none.
  const bool staged = vectors % kStripVectors != 0 && (one_run(problem.layout) || vectors == 1);
  return staged ? TileKind::Staged : TileKind::Vector;
}

/// Whether every result can take the place of its input in shared memory.
bool stages_in_place(const Problem& problem) {
  const auto alike = [](const Axis& axis) { return axis.x_stride == axis.y_stride; };
  const Layout& layout = problem.layout;
  return problem.aligned && size_of(problem.dtype) == size_of(problem.out_dtype) && alike(layout.rows) &&
         alike(layout.columns) && std::ranges::all_of(layout.batch, alike);
}

void shape_tiles(Plan& plan, TileKind kind, DType dtype, int staged_batches = kUsualBatches) {
  plan.kind = kind;
  if (plan.kind == TileKind::Staged) {
    plan.rows_per_thread = staged_batches * kStagedBatch;
    plan.tile_columns = static_cast<int>(std::min<int64_t>(plan.layout.columns.size, kMaxTileColumns));
    plan.tile_rows = kThreads / plan.tile_columns * plan.rows_per_thread;
  } else if (plan.kind == TileKind::Serial) {
    plan.rows_per_thread = plan.tile_rows = kMostSerialRows;
    plan.tile_columns = kThreads * kSerialColumnsPerThread;
  } else {
    plan.rows_per_thread = kVectorRowsPerThread;
    plan.tile_columns = kStripVectors * vector_length(dtype);
    plan.tile_rows = kThreads / kStripVectors * plan.rows_per_thread;
  }
  plan.strips_per_matrix = ceil_div(plan.layout.columns.size, plan.tile_columns);
  plan.strips = plan.strips_per_matrix * plan.layout.matrices();
}

void lay_out_shared_memory(Plan& plan, const Problem& problem, int sm_count) {
  if (plan.kind == TileKind::Staged) {
    // A tile, the padding of its columns, and a shift of less than a vector.
    const int elements = kThreads * plan.rows_per_thread + kMaxTileColumns + vector_length(DType::Half);
    plan.output_offset = stages_in_place(problem) ? 0 : elements * size_of(problem.dtype);
    plan.shared_bytes = plan.output_offset + elements * size_of(problem.out_dtype);
  } else if (plan.kind != TileKind::Serial) {
    // About two tiles on their way to each SM are enough. With more tiles, CTAs drift apart and memory slows down.
    const int64_t tiles = ceil_div(plan.span_rows, plan.tile_rows);
    const bool long_walk = tiles > kTilesPerShortSpan;
    plan.cta_per_sm = long_walk && plan.ctas() <= sm_count;
    // DRAM serves long runs faster, so a lone CTA's second tile comes through L2, together with its neighbours'.
    if (tiles > 2 && plan.ctas() <= sm_count)
      plan.prefetch_strips = static_cast<int>(std::gcd(plan.strips_per_matrix, kMostPrefetchStrips));
    plan.stages = tiles == 1 || long_walk || plan.prefetch_strips > 0 ? 1 : 2;
    plan.shared_bytes = plan.stages * plan.tile_rows * kLineBytes;
  }
}

bool should_chain(const Plan& plan, int sm_count) {
  // A CTA of vector tiles loads the next tiles while it sums one. Staged tiles overlap only between CTAs.
  const bool staged = plan.kind == TileKind::Staged;
  const int64_t enough_ctas = staged ? 3 * sm_count : 2 * sm_count / 3;
  const int64_t tiles_in_time_of_chaining = staged ? 2 : 4;
  return plan.strips * ceil_div(plan.layout.rows.size, plan.span_rows) < enough_ctas &&
         plan.span_rows > tiles_in_time_of_chaining * plan.tile_rows;
}

/// Makes the innermost batch axis part of the rows, so that matrices shorter than a tile can share one.
void stack_matrices(Plan& plan) {
  Layout& layout = plan.layout;
  if (!layout.rows.runs_into(layout.batch[0])) return;
  layout.rows.size *= layout.batch[0].size;
  plan.strips /= layout.batch[0].size;
  std::ranges::rotate(layout.batch, std::begin(layout.batch) + 1);
  layout.batch[Layout::kMaxBatchAxes - 1] = {};
  if (plan.period % plan.chunk == 0) plan.period = layout.rows.size;  // the chunks alone give every segment head
}

/// A span's length is a multiple of this unit, so that every span begins at a segment head.
int64_t span_unit(const Plan& plan) {
  if (plan.kind == TileKind::Serial) return plan.layout.rows.size;
  return plan.period < plan.layout.rows.size ? plan.period : plan.chunk;
}

}  // namespace

Plan make_plan(const Problem& problem, int sm_count) {
  Plan plan;
  plan.layout = problem.layout;
  plan.period = problem.layout.rows.size;
  plan.chunk = std::min(problem.chunk_size.value_or(plan.period), plan.period);
  shape_tiles(plan, choose_kind(problem), problem.dtype);
  if (!problem.has_offsets && plan.period < kTilesPerShortSpan * plan.tile_rows) stack_matrices(plan);
  if (plan.layout.rows.size <= kMostSerialRows && plan.layout.columns.size >= kThreads &&
      plan.kind != TileKind::Matmul) {
    shape_tiles(plan, TileKind::Serial, problem.dtype);
  }
  plan.first_wave = 4 * sm_count;

  const int64_t rows = plan.layout.rows.size;
  const int64_t unit = span_unit(plan);
  const int64_t tiles = plan.strips * ceil_div(rows, plan.tile_rows);
  const int64_t tiles_per_span = std::clamp<int64_t>(tiles / plan.first_wave / kLeastWaves, 1, kTilesPerShortSpan);
  plan.span_rows = std::min(std::max<int64_t>(tiles_per_span * plan.tile_rows / unit, 1) * unit, rows);

  plan.chained = should_chain(plan, sm_count);
  if (plan.chained) {
    const bool stages_well = plan.kind == TileKind::Staged || (plan.kind == TileKind::Vector && one_run(plan.layout));
    if (tiles > plan.first_wave && stages_well && stages_in_place(problem)) {
      shape_tiles(plan, TileKind::Staged, problem.dtype, kChainedBatches);
    }
    plan.span_rows = plan.tile_rows;
  }
  plan.spans = ceil_div(rows, plan.span_rows);
  plan.by_ticket = plan.chained && plan.ctas() > sm_count;
  plan.follows_offsets = problem.has_offsets && plan.spans > 1 && !plan.chained;
  lay_out_shared_memory(plan, problem, sm_count);
  return plan;
}

std::string path_name(const Plan& plan) {
  std::string name = plan.kind == TileKind::Matmul ? "cumsum_matmul" : "cumsum_scan";
  if (plan.kind == TileKind::Staged) name += "_staged";
  if (plan.kind == TileKind::Serial) name += "_serial";
  if (plan.chained) name += "_chained";
  return name;
}

}  // namespace fusekit::scan
