// The running sums of one tile, for every kind of tile.
//
// Each warp sums its own rows and leaves its totals in shared memory. One thread for each column then works out what
// comes before each warp, and all threads add that to their rows up to the first restart.
#pragma once

#include "cumsum/span.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

inline constexpr int kWarps = kThreads / kWarpSize;

/// In shared memory.
struct alignas(kVectorBytes) WarpSums {
  float totals[kWarps][kMaxTileColumns];
  float before[kWarps][kMaxTileColumns];
  int restarts[kWarps][kMaxTileColumns];  ///< only at each thread's first column

  /// In a wide tile a warp holds only some columns, and adds nothing to the others. The whole block must call.
  __device__ void clear() {
    for (int i = threadIdx.x; i < kWarps * kMaxTileColumns; i += kThreads) {
      totals[i / kMaxTileColumns][i % kMaxTileColumns] = 0.0f;
      restarts[i / kMaxTileColumns][i % kMaxTileColumns] = 0;
    }
    __syncthreads();
  }
};

/// For the thread of one column. `restart_column` is where the column's flags are.
template <typename CarryIn>
__device__ inline void scan_warp_totals(WarpSums& sums, int column, int restart_column, CarryIn carry_in) {
  float total = 0.0f;
  bool restarts = false;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) {
    total = (sums.restarts[warp][restart_column] ? 0.0f : total) + sums.totals[warp][column];
    restarts |= sums.restarts[warp][restart_column] != 0;
  }
  float running = carry_in(total, restarts);
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) {
    sums.before[warp][column] = running;
    running = (sums.restarts[warp][restart_column] ? 0.0f : running) + sums.totals[warp][column];
  }
}

/// Sums the tile that `tile` has received, and stores the results. The whole block must call.
/// The thread of each column calls `carry_in(total, restarts)` with the column's sum since its last restart in the
/// tile, and whether it has one, and is given the sum that enters the tile.
template <typename Tile, typename CarryIn>
__device__ inline void scan_tile(const Params& params, const Span& span, Tile& tile, const typename Tile::Marks& marks,
                                 WarpSums& sums, CarryIn carry_in) {
  constexpr int kColumns = Tile::kColumns;
  const int warp = threadIdx.x / kWarpSize;
  const int column = tile.first_column();
  const ColumnLanes lanes = tile.lanes(marks.restarts != 0);
  const Floats<kColumns> total = tile.sum_warp(span, marks, lanes);
  if (lanes.is_last()) {
#pragma unroll
    for (int i = 0; i < kColumns; ++i) sums.totals[warp][column + i] = total[i];
    sums.restarts[warp][column] = lanes.restarting != 0;
  }

  __syncthreads();
  if (threadIdx.x < span.columns) scan_warp_totals(sums, threadIdx.x, threadIdx.x / kColumns * kColumns, carry_in);
  __syncthreads();

  Floats<kColumns> before;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) before[i] = sums.before[warp][column + i];
  if (params.y_dtype == DType::Float) {
    tile.template store<float>(span, marks, lanes, before);
  } else if (params.y_dtype == DType::Half) {
    tile.template store<__half>(span, marks, lanes, before);
  } else {
    tile.template store<__nv_bfloat16>(span, marks, lanes, before);
  }
}

template <typename Tile>
__device__ inline typename Tile::Marks mark_rows(const Params& params, const Span& span, const Tile& tile) {
  if (params.segments.single()) return {};
  return params.segments.mark<decltype(Tile::Marks::restarts)>(span.tile().range(tile.first_place(), Tile::kRows));
}

}  // namespace fusekit::scan
