// The running sums of one tile, for every kind of tile.
//
// Each warp sums its own rows and leaves its totals in shared memory. One thread for each column then works out what
// comes before each warp, and all threads add that to their rows up to the first restart.
#pragma once

#include "cumsum/span.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

inline constexpr int kWarps = kThreads / kWarpSize;

/// A column's sum since its last restart in a tile.
struct TileTotal {
  float sum = 0.0f;
  bool restarts = false;
};

/// In shared memory. A thread holds `kColumns` columns, which share the flag of the first.
template <typename Tiles>
struct alignas(kVectorBytes) WarpSums {
  static constexpr int kColumns = Tiles::kColumns;

  float totals[kWarps][kMaxTileColumns];
  float entering[kWarps][kMaxTileColumns];
  int restarts[kWarps][kMaxTileColumns / kColumns];

  /// With one column to a thread, a warp may hold only some, and adds nothing to the others. A barrier must follow.
  __device__ void clear() {
    if constexpr (kColumns == 1) {
      for (int warp = threadIdx.x / kMaxTileColumns; warp < kWarps; warp += kThreads / kMaxTileColumns) {
        totals[warp][threadIdx.x % kMaxTileColumns] = 0.0f;
        restarts[warp][threadIdx.x % kMaxTileColumns] = 0;
      }
    }
  }

  __device__ TileTotal total(unsigned column) const {
    TileTotal tile;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      tile.sum = after(warp, column, tile.sum);
      tile.restarts |= restarts_in(warp, column);
    }
    return tile;
  }

  /// Works out what enters each warp from what enters the tile.
  __device__ void hand_down(unsigned column, float sum) {
    float results[kWarps] = {sum};  // stored afterwards, as the compiler would not move a load above a store
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) results[warp] = after(warp - 1, column, results[warp - 1]);
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) entering[warp][column] = results[warp];
  }

 private:
  __device__ bool restarts_in(int warp, unsigned column) const {
    return !Tiles::kPlain && restarts[warp][column / kColumns] != 0;
  }

  __device__ float after(int warp, unsigned column, float sum) const {
    return restarts_in(warp, column) ? totals[warp][column] : sum + totals[warp][column];
  }
};

/// Loads, sums and stores the span's tile number `tile`. The whole block must call. Between two barriers, all threads
/// call `hand_down()`, which must do `sums.hand_down` for each column.
template <typename Tiles, typename HandDown>
__device__ inline void scan_tile(const Params& params, const Span& span, int tile, Tiles& tiles, WarpSums<Tiles>& sums,
                                 HandDown hand_down) {
  typename Tiles::Marks marks;
  if (!Tiles::kPlain && !params.segments.single()) {
    const Range own = span.rows(tile).range(tiles.first_place(), params.plan.rows_per_thread);
    marks = params.segments.mark<decltype(marks.restarts)>(own);
  }
  const ColumnLanes lanes = tiles.lanes(marks.restarts != 0);
  const int warp = threadIdx.x / kWarpSize;
  const unsigned column = tiles.first_column();

  tiles.receive(tile);
  const auto total = tiles.sum_warp(marks, lanes);
  if (lanes.is_last()) {
#pragma unroll
    for (int i = 0; i < Tiles::kColumns; ++i) sums.totals[warp][column + i] = total[i];
    if (!Tiles::kPlain) sums.restarts[warp][column / Tiles::kColumns] = lanes.restarting != 0;
  }
  __syncthreads();
  hand_down();
  __syncthreads();

  typename Tiles::Sums entering;
#pragma unroll
  for (int i = 0; i < Tiles::kColumns; ++i) entering[i] = sums.entering[warp][column + i];
  if constexpr (Tiles::kPlain) {
    tiles.template store<typename Tiles::Element>(tile, marks, lanes, entering);
  } else if (params.y_dtype == DType::BFloat16) {
    tiles.template store<__nv_bfloat16>(tile, marks, lanes, entering);
  } else if (params.y_dtype == DType::Half) {
    tiles.template store<__half>(tile, marks, lanes, entering);
  } else {
    tiles.template store<float>(tile, marks, lanes, entering);
  }
}

}  // namespace fusekit::scan
