// Running sums that read x once and write y once. plan.h says how the work is shared among CTAs.
//
// A tile type (vector_tile.cuh, staged_tile.cuh) brings rows into registers and back, and cta_scan.cuh sums the rows.
// The two kernels differ in where a tile's carry-in comes from. The options and y's dtype are uniform branches rather
// than template arguments, except that a walk without options has a kernel of its own.
#include "cumsum/kernels.h"

#include <climits>

#include "common/launch.cuh"
#include "cumsum/cta_scan.cuh"
#include "cumsum/serial_kernel.cuh"
#include "cumsum/staged_tile.cuh"
#include "cumsum/tile_tree.cuh"
#include "cumsum/vector_tile.cuh"

namespace fusekit::scan {
namespace {

/// A CTA walks down a span, with each column's sum in the register of one thread.
template <typename Tiles>
__global__ void __launch_bounds__(kThreads, Tiles::kWalkingCtas) cumsum_walk(const __grid_constant__ Params params) {
  __shared__ WarpSums<Tiles> sums;
  const int64_t cta = cta_number();
  if (cta >= params.plan.ctas()) return;
  if (params.plan.follows_offsets) ptx::pdl_wait();
  const Span span(params, cta, params.plan.follows_offsets);
  const int warp = threadIdx.x / kWarpSize;
  if (cta < params.plan.first_wave && warp < (Tiles::kLoadsAhead ? 2 : 1))
    Tiles::prefetch(params, span, span.rows(warp));
  Tiles tiles(params, span);
  sums.clear();
  ptx::pdl_wait();

  tiles.start();
  float carry = 0.0f;
  for (int tile = 0; tile < span.tiles; ++tile) {
    // Release the next kernel late, or its prefetches would leave L2 before they are used.
    if (tile + (Tiles::kLoadsAhead ? 2 : 1) >= span.tiles) ptx::pdl_launch_dependents();
    scan_tile(params, span, tile, tiles, sums, [&] {
      tiles.prefetch_after(tile);
      if (threadIdx.x >= span.columns) return;
      const TileTotal total = sums.total(threadIdx.x);
      sums.spread_carry(threadIdx.x, carry);
      carry = total.head_flags ? total.sum : carry + total.sum;
    });
  }
}

/// The number of the tile in which a chained span's carry-in starts.
__device__ inline int first_tile_of_sum(const Params& params, const Span& span) {
  if (params.segments.single()) return 0;
  const int64_t tile = params.segments.first_term(span.row_at(0)) / params.plan.tile_rows;
  return static_cast<int>(params.segments.reverse ? params.plan.spans - 1 - tile : tile);
}

/// A CTA takes one tile. Where not all CTAs can run at once, tiles are dealt by ticket, so that a CTA waits only for
/// tiles whose CTAs have started.
template <typename Tiles>
__global__ void __launch_bounds__(kThreads, Tiles::kChainedCtas) cumsum_chained(const __grid_constant__ Params params) {
  constexpr int kParts = kThreads / kMaxTileColumns;
  __shared__ WarpSums<Tiles> sums;
  __shared__ float parts[kParts][kMaxTileColumns];  // of the tile's carry-in
  __shared__ Span span;
  const Plan& plan = params.plan;
  if (in_last_warp()) {  // tickets roughly follow the CTA index, so some CTA will soon want this tile
    const Span likely(params, blockIdx.x);
    Tiles::prefetch(params, likely, likely.rows(0));
    if (!plan.by_ticket && threadIdx.x == kThreads - 1) span = likely;
  }
  sums.clear();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  if (plan.by_ticket && threadIdx.x == 0) span = Span(params, atomicAdd(params.scratch, 1) - kPending);
  __syncthreads();

  Tiles tiles(params, span);
  tiles.start();
  const int part = threadIdx.x / kMaxTileColumns;
  const int column = threadIdx.x % kMaxTileColumns;
  const int first = column < span.columns ? first_tile_of_sum(params, span) : 0;
  scan_tile(params, span, 0, tiles, sums, [&] {
    if (column < span.columns) {
      const TileTree<Tiles::kRadixBits> tree(params.scratch + 1 + span.batch_column + column,
                                             plan.layout.matrices() * plan.layout.columns.size,
                                             static_cast<int>(plan.spans), static_cast<int>(span.index), first);
      if (part == 0) {
        const TileTotal total = sums.total(column);
        parts[0][column] = tree.publish(total.sum, total.head_flags);
      } else {
        parts[part][column] = tree.sum_upper_levels(part - 1, kParts - 1);
      }
    }
    __syncthreads();
    if (threadIdx.x >= span.columns) return;
    float carry_in = 0.0f;
#pragma unroll
    for (const auto& share : parts) carry_in += share[column];
    sums.spread_carry(column, carry_in);
  });
}

/// A kernel and not a memset, so that PDL can start the scan early.
__global__ void __launch_bounds__(kThreads) cumsum_reset_scratch(uint32_t* scratch, int64_t words) {
  ptx::pdl_launch_dependents();
  ptx::pdl_wait();
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < words; i += gridDim.x * kThreads) {
    scratch[i] = kPending;
  }
}

LaunchShape launch_shape(const Plan& plan, const DeviceInfo& device) {
  // CTAs that start early go wherever there is room, often two to an SM. Claiming over half of Hopper's shared memory
  // keeps the CTAs apart.
  constexpr int kOverHalfAnSm = 120 * 1024;
  const bool apart = plan.cta_per_sm && device.compute_capability == 90;
  const auto layers = static_cast<unsigned>(ceil_div(plan.ctas(), INT_MAX));
  return {dim3(ceil_div(plan.ctas(), layers), layers), kThreads, apart ? kOverHalfAnSm : plan.shared_bytes};
}

template <typename Tiles>
void launch_tiles(const Params& params, const Stream& stream) {
  const LaunchShape shape = launch_shape(params.plan, stream.device);
  if (!params.plan.chained) return launch<cumsum_walk<Tiles>>(shape, stream, params);

  const int64_t words = params.plan.scratch_words();
  const auto reset_ctas = static_cast<unsigned>(std::min<int64_t>(ceil_div(words, kThreads), stream.device.sm_count));
  launch<cumsum_reset_scratch>({reset_ctas, kThreads}, stream, params.scratch, words);
  launch<cumsum_chained<Tiles>>(shape, stream, params);
}

template <typename T, bool kMatmul>
void launch_vector_tiles(const Params& params, const Stream& stream) {
  const bool plain =
      params.segments.single() && !params.exclusive && params.scale == 1.0f && params.y_dtype == params.x_dtype;
  if (!plain || params.plan.chained) return launch_tiles<VectorTiles<T, kMatmul>>(params, stream);
  launch<cumsum_walk<VectorTiles<T, kMatmul, true>>>(launch_shape(params.plan, stream.device), stream, params);
}

}  // namespace

void launch_cumsum(const Params& params, const Stream& stream) {
  with_type(params.x_dtype, [&](auto type) {
    using T = decltype(type);
    switch (params.plan.kind) {
      case TileKind::Vector:
        return launch_vector_tiles<T, false>(params, stream);
      case TileKind::Matmul:
        return launch_vector_tiles<T, true>(params, stream);
      case TileKind::Serial:
        return launch<cumsum_serial<T>>(launch_shape(params.plan, stream.device), stream, params);
      case TileKind::Staged:
        return launch_tiles<StagedTiles<T>>(params, stream);
    }
  });
}

}  // namespace fusekit::scan
