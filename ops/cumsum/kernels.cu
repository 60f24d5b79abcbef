// Running sums that read x once and write y once. plan.h says how the work is shared among blocks.
//
// A tile type (vector_tile.cuh, staged_tile.cuh) brings rows into registers and back, and block_scan.cuh sums them.
// The two kernels differ in where the sum that enters a tile comes from. The options and y's dtype are uniform
// branches rather than template arguments: memory is the limit, and there are instructions to spare.
#include "cumsum/kernels.h"

#include <climits>

#include "common/launch.cuh"
#include "cumsum/block_scan.cuh"
#include "cumsum/staged_tile.cuh"
#include "cumsum/tile_tree.cuh"
#include "cumsum/vector_tile.cuh"

namespace fusekit::scan {
namespace {

/// How many tiles ahead a walking block asks L2 for.
constexpr int kPrefetchDistance = 2;

/// It has no column to add up, and so has the time to prefetch.
__device__ inline bool in_last_warp() { return threadIdx.x >= kThreads - kWarpSize; }

/// A block walks down a span, with each column's sum in the register of one thread.
template <typename Tile>
__global__ void __launch_bounds__(kThreads, Tile::kWalkingBlocks) cumsum_walk(const __grid_constant__ Params params) {
  __shared__ WarpSums sums;
  const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
  if (block >= params.plan.blocks()) return;
  Span span(params, block);
  Tile tile(params);
  const int warp = threadIdx.x / kWarpSize;
  if (block < params.plan.first_wave && warp < kPrefetchDistance) tile.prefetch(span, span.tile(warp));
  sums.clear();
  ptx::wait_for_prior_kernel();

  float carry = 0.0f;
  for (tile.request(span, span.tile()); span.tile().count > 0; span.advance()) {
    if (span.tile(kPrefetchDistance).count <= 0) ptx::let_next_kernel_start();
    if (in_last_warp()) tile.prefetch(span, span.tile(kPrefetchDistance));
    const auto marks = mark_rows(params, span, tile);
    tile.receive(span);
    tile.request(span, span.tile(1));
    scan_tile(params, span, tile, marks, sums, [&](float total, bool restarts) {
      const float entering = carry;
      carry = (restarts ? 0.0f : carry) + total;
      return entering;
    });
  }
}

/// The number of the tile in which the sum that enters a chained span starts.
__device__ inline int first_tile_of_sum(const Params& params, const Span& span) {
  if (params.segments.single()) return 0;
  const TileRows rows = span.tile();
  const int64_t tile = params.segments.first_term(rows.begin + rows.row_at(0)) / params.plan.tile_rows;
  return static_cast<int>(rows.reverse ? params.plan.spans - 1 - tile : tile);
}

/// A block takes one tile. Tiles are dealt by ticket, so those that a block waits for have all started.
template <typename Tile>
__global__ void __launch_bounds__(kThreads, Tile::kChainedBlocks)
    cumsum_chained(const __grid_constant__ Params params) {
  __shared__ WarpSums sums;
  __shared__ Span span;
  const Plan& plan = params.plan;
  Tile tile(params);
  // Tickets roughly follow the block index, so some block will soon want this tile.
  if (in_last_warp()) {
    const Span likely(params, blockIdx.x);
    tile.prefetch(likely, likely.tile());
  }
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();
  if (threadIdx.x == 0) span = Span(params, atomicAdd(params.scratch, 1) - TileTree::kPending);
  sums.clear();

  tile.request(span, span.tile());
  const auto marks = mark_rows(params, span, tile);
  const int first = threadIdx.x < span.columns ? first_tile_of_sum(params, span) : 0;
  tile.receive(span);
  scan_tile(params, span, tile, marks, sums, [&](float total, bool restarts) {
    const TileTree tree(params.scratch + 1 + span.batch_column + threadIdx.x,
                        plan.layout.matrices() * plan.layout.columns.size, static_cast<int>(plan.spans));
    return tree.exchange(static_cast<int>(span.index), first, total, restarts);
  });
}

/// Unlike a memset, a kernel lets the next one start early.
__global__ void __launch_bounds__(kThreads) cumsum_reset_scratch(uint32_t* scratch, int64_t words) {
  ptx::let_next_kernel_start();
  ptx::wait_for_prior_kernel();
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < words; i += gridDim.x * kThreads) {
    scratch[i] = TileTree::kPending;
  }
}

template <typename Tile>
void launch_tiles(const Params& params, const Stream& stream) {
  const int64_t blocks = params.plan.blocks();
  const auto layers = static_cast<unsigned>(ceil_div(blocks, INT_MAX));
  const LaunchShape shape{dim3(ceil_div(blocks, layers), layers), kThreads, Tile::shared_bytes(params)};
  if (!params.plan.chained) return launch<cumsum_walk<Tile>>(shape, stream, params);

  const int64_t words = params.plan.scratch_words();
  const auto reset_blocks = static_cast<unsigned>(std::min<int64_t>(ceil_div(words, kThreads), stream.device.sm_count));
  launch<cumsum_reset_scratch>({reset_blocks, kThreads}, stream, params.scratch, words);
  launch<cumsum_chained<Tile>>(shape, stream, params);
}

}  // namespace

void launch_cumsum(const Params& params, const Stream& stream) {
  with_type(params.x_dtype, [&](auto type) {
    using T = decltype(type);
    switch (params.plan.kind) {
      case TileKind::Vector:
        return launch_tiles<VectorTile<T, false>>(params, stream);
      case TileKind::Matmul:
        return launch_tiles<VectorTile<T, true>>(params, stream);
      case TileKind::Staged:
        return launch_tiles<StagedTile<T>>(params, stream);
    }
  });
}

}  // namespace fusekit::scan
