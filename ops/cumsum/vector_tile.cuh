// A tile of aligned 16-byte vectors, which go straight between global memory and registers.
// A warp takes 16 rows of one cache line, and each of its threads four rows of one vector.
#pragma once

#include "common/ptx/prefetch.cuh"
#include "cumsum/span.cuh"
#include "cumsum/warp_matmul.cuh"

namespace fusekit::scan {

template <typename T, bool kMatmul>
class VectorTile {
 public:
  static constexpr int kRows = kVectorRowsPerThread;
  static constexpr int kColumns = kVectorLength<T>;
  static constexpr int kWalkingBlocks = 2;  ///< on one SM, as registers allow
  static constexpr int kChainedBlocks = 3;
  using Marks = RowMarks<uint32_t>;

  static int shared_bytes(const Params& /*params*/) { return 0; }

  __device__ explicit VectorTile(const Params& params) : params_(params) {}

  __device__ int first_column() const { return kColumns * (kMatmul ? lane_index() / 4 : lane_index() % kStripVectors); }

  __device__ int first_place() const {
    return kRows * (kMatmul ? threadIdx.x / kWarpSize * 4 + threadIdx.x % 4 : threadIdx.x / kStripVectors);
  }

  __device__ ColumnLanes lanes(bool restarts) const {
    if (kMatmul) return {0xfU << (lane_index() & ~3), 1, restarts};
    return {0x01010101U << lane_index() % kStripVectors, kStripVectors, restarts};
  }

  /// For one warp.
  __device__ void prefetch(const Span& span, const TileRows& rows) const {
    const T* line = x(span, rows.begin + lane_index());
#pragma unroll 1
    for (int row = lane_index(); row < rows.count; row += kWarpSize, line += kWarpSize * axis().x_stride) {
      ptx::prefetch_l2(line);
    }
  }

  /// Starts the loads. What lies outside the tile reads as zero.
  __device__ void request(const Span& span, const TileRows& rows) {
    const int64_t step = rows.reverse ? -axis().x_stride : axis().x_stride;
    const T* source = x(span, rows.begin + rows.row_at(first_place())) + first_column();
    const int held = rows_held(span, rows);
#pragma unroll
    for (int row = 0; row < kRows; ++row, source += step) {
      requested_[row] = row < held ? load_packed<kColumns>(source) : Packed<T>{};
    }
  }

  /// After this, the next tile may be requested.
  __device__ void receive(const Span& /*span*/) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) values_[row] = unpack(requested_[row]);
  }

  /// Returns the running sum within the warp at the thread's last row.
  __device__ Floats<kColumns> sum_warp(const Span& /*span*/, const Marks& marks, const ColumnLanes& lanes) {
    if constexpr (kMatmul) {
      scan_by_matmul<T>(values_, marks.restarts);
    } else {
      scan_by_shuffles(values_, marks.restarts, lanes);
    }
    return values_[kRows - 1];
  }

  /// `before` is the sum that enters the warp.
  template <typename Out>
  __device__ void store(const Span& span, const Marks& marks, const ColumnLanes& lanes,
                        const Floats<kColumns>& before) {
    const TileRows rows = span.tile();
    const int64_t step = rows.reverse ? -axis().y_stride : axis().y_stride;
    Out* target = static_cast<Out*>(params_.y) + span.y_offset +
                  (rows.begin + rows.row_at(first_place())) * axis().y_stride + first_column();
    const int held = rows_held(span, rows);
    if (params_.exclusive) shift_down(marks.restarts, lanes);
#pragma unroll
    for (int row = 0; row < kRows; ++row, target += step) {
      add_if(!lanes.restarted_earlier() && open_at(marks.restarts, row), values_[row], before);
#pragma unroll
      for (float& value : values_[row]) value *= params_.scale;
      auto packed = pack<Out>(values_[row]);
      if (marks.uncovered >> row & 1) packed = {};
      if (row < held) ptx::store_words(target, packed.words);
    }
  }

 private:
  __device__ const Axis& axis() const { return params_.plan.layout.rows; }

  __device__ const T* x(const Span& span, int64_t row) const {
    return static_cast<const T*>(params_.x) + span.x_offset + row * axis().x_stride;
  }

  /// Not limited to `[0, kRows]`.
  __device__ int rows_held(const Span& span, const TileRows& rows) const {
    return first_column() < span.columns ? rows.count - first_place() : 0;
  }

  /// Gives each row the sum of the row before it in the warp.
  __device__ void shift_down(unsigned restarts, const ColumnLanes& lanes) {
    const Floats<kColumns> from_earlier_lane = shuffle_up(values_[kRows - 1], lanes.stride);
    if (lanes.is_first()) restarts |= 1;
#pragma unroll
    for (int row = kRows - 1; row >= 0; --row) {
      values_[row] = row == 0 ? from_earlier_lane : values_[max(row - 1, 0)];
      if (restarts >> row & 1) values_[row] = {};
    }
  }

  const Params& params_;
  Packed<T> requested_[kRows];
  Patch<kRows, kColumns> values_;
};

}  // namespace fusekit::scan
