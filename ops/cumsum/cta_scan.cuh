// The running sums of one tile, for every kind of tile.
//
// Each warp sums its own rows and leaves its totals in shared memory. One thread for each column then works out each
// warp's carry-in, and all threads add the carry-in to their rows up to the first segment head.
#pragma once

#include "cumsum/span.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

inline constexpr int kWarps = kThreads / kWarpSize;

/// A column's sum since its last segment head in a tile.
struct TileTotal {
  float sum = 0.0f;
  bool head_flags = false;
};

/// The warps' totals and carries, in shared memory. A thread's `kColumns` columns share one head flag.
template <typename Tiles>
struct alignas(kVectorBytes) WarpSums {
  static constexpr int kColumns = Tiles::kColumns;

  float totals[kWarps][kMaxTileColumns];
  float carry_in[kWarps][kMaxTileColumns];
  int head_flags[kWarps][kMaxTileColumns / kColumns];

  /// Zeroes the totals, as with one column to a thread a warp may hold only some of the columns. A barrier must follow.
  __device__ void clear() {
    if constexpr (kColumns == 1) {
      for (int warp = threadIdx.x / kMaxTileColumns; warp < kWarps; warp += kThreads / kMaxTileColumns) {
        totals[warp][threadIdx.x % kMaxTileColumns] = 0.0f;
        head_flags[warp][threadIdx.x % kMaxTileColumns] = 0;
      }
    }
  }

  __device__ TileTotal total(unsigned column) const {
    TileTotal tile;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      tile.sum = after(warp, column, tile.sum);
      tile.head_flags |= has_head(warp, column);
    }
    return tile;
  }

  /// Works out each warp's carry-in from the tile's, which is `sum`.
  __device__ void spread_carry(unsigned column, float sum) {
    float results[kWarps] = {sum};  // stored afterwards, as the compiler would not move a load above a store
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) results[warp] = after(warp - 1, column, results[warp - 1]);
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) carry_in[warp][column] = results[warp];
  }

 private:
  __device__ bool has_head(int warp, unsigned column) const {
    return !Tiles::kPlain && head_flags[warp][column / kColumns] != 0;
  }

  __device__ float after(int warp, unsigned column, float sum) const {
    return has_head(warp, column) ? totals[warp][column] : sum + totals[warp][column];
  }
};

/// Loads, sums and stores the span's tile number `tile`. The whole CTA must call. Between two barriers, all threads
/// call `spread_carry()`, which must do `sums.spread_carry` for each column.
template <typename Tiles, typename SpreadCarry>
__device__ inline void scan_tile(const Params& params, const Span& span, int tile, Tiles& tiles, WarpSums<Tiles>& sums,
                                 SpreadCarry spread_carry) {
  typename Tiles::Flags flags;
  if (!Tiles::kPlain && !params.segments.single()) {
    const Range own = span.rows(tile).range(tiles.first_place(), params.plan.rows_per_thread);
    flags = params.segments.flags_of<decltype(flags.head_flags)>(own);
  }
  const ColumnLanes lanes = tiles.lanes(flags.head_flags != 0);
  const int warp = threadIdx.x / kWarpSize;
  const unsigned column = tiles.first_column();

  tiles.receive(tile);
  const auto total = tiles.sum_warp(flags, lanes);
  if (lanes.is_last()) {
#pragma unroll
    for (int i = 0; i < Tiles::kColumns; ++i) sums.totals[warp][column + i] = total[i];
    if (!Tiles::kPlain) sums.head_flags[warp][column / Tiles::kColumns] = lanes.with_heads != 0;
  }
  __syncthreads();
  spread_carry();
  __syncthreads();

  typename Tiles::Sums carry_in;
#pragma unroll
  for (int i = 0; i < Tiles::kColumns; ++i) carry_in[i] = sums.carry_in[warp][column + i];
  if constexpr (Tiles::kPlain) {
    tiles.template store<typename Tiles::Element>(tile, flags, lanes, carry_in);
  } else if (params.y_dtype == DType::BFloat16) {
    tiles.template store<__nv_bfloat16>(tile, flags, lanes, carry_in);
  } else if (params.y_dtype == DType::Half) {
    tiles.template store<__half>(tile, flags, lanes, carry_in);
  } else {
    tiles.template store<float>(tile, flags, lanes, carry_in);
  }
}

}  // namespace fusekit::scan
