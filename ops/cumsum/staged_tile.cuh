// A tile of any width, strides and alignment, which passes through shared memory on its way in and out.
// Threads lie across the columns and then down the rows, and each takes a long run of one column. It reads them
// twice, for their total and for their running sums, which leaves the registers for more blocks.
#pragma once

#include "cumsum/span.cuh"
#include "cumsum/staging.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

template <typename T>
class StagedTile {
 public:
  static constexpr int kRows = kStagedRowsPerThread;
  static constexpr int kColumns = 1;
  static constexpr int kWalkingBlocks = 4;  ///< on one SM, as registers allow
  static constexpr int kChainedBlocks = 4;
  using Marks = RowMarks<uint64_t>;

  static int shared_bytes(const Params& params) {
    return kStagingElements * (size_of(params.x_dtype) + size_of(params.y_dtype));
  }

  __device__ explicit StagedTile(const Params& params)
      : params_(params), group_(threadIdx.x / params.plan.tile_columns) {
    lanes_ = __match_any_sync(kAllLanes, first_column());
  }

  __device__ int first_column() const { return threadIdx.x - group_ * params_.plan.tile_columns; }
  __device__ int first_place() const { return group_ * kRows; }
  __device__ ColumnLanes lanes(bool restarts) const { return {lanes_, params_.plan.tile_columns, restarts}; }

  /// For one warp.
  __device__ void prefetch(const Span& span, const TileRows& rows) const {
    if (rows.count > 0) input(span, rows).prefetch();
  }

  /// The one input buffer is in use until the tile before is stored, so no load can start early.
  __device__ void request(const Span& /*span*/, const TileRows& /*rows*/) const {}

  __device__ void receive(const Span& span) {
    const Staging<const T> staging = input(span, span.tile());
    staging.load();
    terms_ = own_rows(staging, span.tile());
    held_ = first_column() < span.columns ? min(span.tile().count - first_place(), kRows) : 0;
    __syncthreads();
  }

  /// Returns the running sum within the warp at the thread's last row.
  __device__ Floats<1> sum_warp(const Span& /*span*/, const Marks& marks, const ColumnLanes& lanes) {
    const int start = 63 - __clzll(static_cast<long long>(marks.restarts | 1));
    Run<T> terms = terms_.from(start);
    Floats<1> total{};
    in_batches(held_ - start, [&](auto size) {
#pragma unroll
      for (int i = 0; i < size; ++i) total[0] += static_cast<float>(terms.next());
    });
    scan_lanes(total, lanes);
    earlier_lanes_ = shuffle_up(total, lanes.stride)[0];
    return total;
  }

  /// `before` is the sum that enters the warp.
  template <typename Out>
  __device__ void store(const Span& span, const Marks& marks, const ColumnLanes& lanes, const Floats<1>& before) {
    const Layout& layout = params_.plan.layout;
    const TileRows rows = span.tile();
    const Staging<Out> staging(buffer() + kStagingElements,
                               static_cast<Out*>(params_.y) + span.y_offset + rows.begin * layout.rows.y_stride,
                               rows.count, span.columns, layout.rows.y_stride, layout.columns.y_stride);
    const Run<Out> own_results = own_rows(staging, rows);
    Run<Out> results = own_results;
    float sum = (lanes.restarted_earlier() ? 0.0f : before[0]) + (lanes.is_first() ? 0.0f : earlier_lanes_);
    uint64_t restarts = marks.restarts;
    in_batches(held_, [&](auto size) {
      float terms[size.value];  // read first, as the compiler must assume that a result may overwrite them
#pragma unroll
      for (float& term : terms) term = static_cast<float>(terms_.next());
#pragma unroll
      for (int i = 0; i < size; ++i) {
        const float earlier = static_cast<uint32_t>(restarts) >> i & 1 ? 0.0f : sum;
        sum = earlier + terms[i];
        results.next() = static_cast<Out>((params_.exclusive ? earlier : sum) * params_.scale);
      }
      restarts >>= size;
    });
    for (uint64_t left = held_ > 0 ? marks.uncovered : 0; left != 0; left &= left - 1) {
      own_results.from(__ffsll(static_cast<long long>(left)) - 1).next() = static_cast<Out>(0.0f);
    }
    __syncthreads();
    staging.store();
  }

 private:
  /// A thread's rows in shared memory, in the order of summing.
  template <typename U>
  struct Run {
    unsigned offset;  ///< in bytes, so that a step is one instruction
    int step;

    __device__ Run from(int place) const { return {offset + place * step, step}; }

    __device__ U& next() {
      U& element = *reinterpret_cast<U*>(reinterpret_cast<char*>(buffer()) + offset);
      offset += step;
      return element;
    }
  };

  __device__ static T* buffer() {
    extern __shared__ uint4 staged[];
    return reinterpret_cast<T*>(staged);
  }

  /// Covers `count` rows by calls of `body(size)`, each with a constant size to unroll by.
  template <typename Body>
  __device__ static void in_batches(int count, Body body) {
    constexpr int kBatch = kRows / 3;
#pragma unroll 1
    for (; count >= kBatch; count -= kBatch) body(std::integral_constant<int, kBatch>{});
#pragma unroll 1
    for (; count > 0; --count) body(std::integral_constant<int, 1>{});
  }

  __device__ Staging<const T> input(const Span& span, const TileRows& rows) const {
    const Layout& layout = params_.plan.layout;
    return {buffer(),
            static_cast<const T*>(params_.x) + span.x_offset + rows.begin * layout.rows.x_stride,
            rows.count,
            span.columns,
            layout.rows.x_stride,
            layout.columns.x_stride};
  }

  template <typename U>
  __device__ Run<std::remove_const_t<U>> own_rows(const Staging<U>& staging, const TileRows& rows) const {
    const auto* first = reinterpret_cast<char*>(staging.at(rows.row_at(first_place()), first_column()));
    const int step = staging.row_step() * static_cast<int>(sizeof(U));
    return {static_cast<unsigned>(first - reinterpret_cast<char*>(buffer())), rows.reverse ? -step : step};
  }

  const Params& params_;
  int group_;
  unsigned lanes_;
  Run<T> terms_;
  int held_;
  float earlier_lanes_;
};

}  // namespace fusekit::scan
