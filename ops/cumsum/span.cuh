// A CTA's share of a `Plan`: some rows of one strip.
#pragma once

#include "common/arithmetic.h"
#include "cumsum/kernels.h"

namespace fusekit::scan {

/// The `count` rows from `begin`. A row's place is its position in the order of summing, so that only loads and
/// stores know of `reverse`.
struct TileRows {
  int64_t begin;
  int count;
  bool reverse;

  /// The row at `place`, counted from `begin`.
  __device__ int row_at(int place) const { return reverse ? count - 1 - place : place; }

  /// The rows at `length` places from `first`, as far as there are any.
  __device__ Range range(int first, int length) const {
    const int held = max(min(count - first, length), 0);
    const int64_t low = begin + (reverse ? count - first - held : first);
    return {low, low + held};
  }
};

/// The last warp has no column to add up, and so has the time to prefetch.
__device__ inline bool in_last_warp() { return threadIdx.x >= kThreads - kWarpSize; }

/// A grid has a second dimension only when the first cannot hold all CTAs.
__device__ inline int64_t cta_number() { return int64_t{blockIdx.y} * gridDim.x + blockIdx.x; }

struct Span {
  Span() = default;

  /// Spans are numbered across the strips first, and then in the order of summing.
  __device__ Span(const Params& params, int64_t number, bool follow_offsets = false)
      : reverse_(params.segments.reverse) {
    const Plan& plan = params.plan;
    int64_t strip = take_digit(number, plan.strips);
    index = number;
    int64_t begin = (reverse_ ? plan.spans - 1 - index : index) * plan.span_rows;
    int64_t end = min(begin + plan.span_rows, plan.layout.rows.size);
    if (follow_offsets) {  // the shuffles tell the compiler that the results fit uniform registers
      begin = __shfl_sync(~0U, params.segments.boundary_before(begin), 0);
      end = __shfl_sync(~0U, params.segments.boundary_before(end), 0);
    }
    edge_ = reverse_ ? end : begin;
    tile_rows_ = plan.tile_rows;
    int64_t whole_tiles = end - begin - 1;
    last_count_ = static_cast<int>(take_digit(whole_tiles, tile_rows_)) + 1;
    tiles = static_cast<int>(whole_tiles) + 1;

    const Axis& across = plan.layout.columns;
    const int64_t column = take_digit(strip, plan.strips_per_matrix) * plan.tile_columns;
    columns = static_cast<int>(min(across.size - column, int64_t{plan.tile_columns}));
    batch_column = strip * across.size + column;
    x_offset = column * across.x_stride;
    y_offset = column * across.y_stride;
#pragma unroll 1
    for (const Axis* axis = plan.layout.batch; strip != 0; ++axis) {
      const int64_t position = take_digit(strip, axis->size);
      x_offset += position * axis->x_stride;
      y_offset += position * axis->y_stride;
    }
  }

  /// The rows in the span's tile number `tile`; none past its end.
  __device__ int count(int tile) const { return tile < tiles - 1 ? tile_rows_ : tile < tiles ? last_count_ : 0; }

  __device__ TileRows rows(int tile) const {
    const int64_t skipped = int64_t{tile} * tile_rows_;
    return {reverse_ ? edge_ - skipped - count(tile) : edge_ + skipped, count(tile), reverse_};
  }

  /// The row at `place` of the first tile, even past that tile's end.
  __device__ int64_t row_at(int place) const { return reverse_ ? edge_ - 1 - place : edge_ + place; }

  int64_t index;     ///< among the strip's spans
  int64_t x_offset;  ///< of the strip's first column in row 0
  int64_t y_offset;
  int64_t batch_column;  ///< the strip's first column, counted through all matrices
  int columns;
  int tiles;

 private:
  /// Divides `number` by `radix` and returns the remainder.
  __device__ static int64_t take_digit(int64_t& number, int64_t radix) {
    const int64_t rest = number < radix ? 0 : static_cast<uint64_t>(number) / static_cast<uint64_t>(radix);
    const int64_t digit = number - rest * radix;
    number = rest;
    return digit;
  }

  int64_t edge_;  ///< the boundary between rows at which the span starts
  int last_count_;
  int tile_rows_;
  bool reverse_;
};

}  // namespace fusekit::scan
