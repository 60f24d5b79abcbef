// A tile of any width, strides and alignment, which passes through shared memory on its way in and out.
// Threads lie across the columns and then down the rows, and each thread takes a long run of one column. A thread reads
// its run twice, for the total and for the running sums, which leaves the registers for more CTAs.
#pragma once

#include "cumsum/span.cuh"
#include "cumsum/staging.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

template <typename T>
class StagedTiles {
 public:
  static constexpr bool kPlain = false;
  static constexpr int kColumns = 1;
  static constexpr int kWalkingCtas = 4;
  static constexpr int kChainedCtas = 4;
  static constexpr int kRadixBits = 4;
  static constexpr bool kLoadsAhead = false;
  using Flags = RowFlags<uint64_t>;
  using Sums = Floats<kColumns>;

  /// Asks L2 for a tile. One warp calls this function.
  __device__ static void prefetch(const Params& params, const Span& span, const TileRows& rows) {
    input(params, span, rows).prefetch();
  }

  __device__ StagedTiles(const Params& params, const Span& span)
      : params_(params), span_(span), group_(threadIdx.x / params.plan.tile_columns) {
    lanes_ = __match_any_sync(kAllLanes, first_column());
  }

  __device__ int first_column() const { return threadIdx.x - group_ * params_.plan.tile_columns; }
  __device__ int first_place() const { return group_ * params_.plan.rows_per_thread; }
  __device__ ColumnLanes lanes(bool head_flags) const {
    return {lanes_, params_.plan.tile_columns, __ballot_sync(kAllLanes, head_flags)};
  }

  /// There is one buffer, so no load can start early.
  __device__ void start() const {}

  /// While tile number `tile` is being summed, asks L2 for the next.
  __device__ void prefetch_after(int tile) const {
    if (in_last_warp()) prefetch(params_, span_, span_.rows(tile + 1));
  }

  __device__ void receive(int tile) {
    const TileRows rows = span_.rows(tile);
    const Staging<const T> staging = input(params_, span_, rows);
    if (tile > 0) __syncthreads();  // the results of the tile before may still be leaving the buffer
    staging.load();
    terms_ = own_rows(staging, rows);
    held_ = first_column() < span_.columns ? min(rows.count - first_place(), params_.plan.rows_per_thread) : 0;
    __syncthreads();
  }

  /// Returns the running sum within the warp at the thread's last row.
  __device__ Sums sum_warp(const Flags& flags, const ColumnLanes& lanes) {
    const int start = 63 - __clzll(static_cast<long long>(flags.head_flags | 1));
    Run<T> terms = terms_.from(start);
    total_ = {};
    in_batches(held_ - start, [&](auto size) {
      float batch = static_cast<float>(terms.next());
#pragma unroll
      for (int i = 1; i < size; ++i) batch += static_cast<float>(terms.next());
      total_[0] += batch;
    });
    scan_lanes(total_, lanes);
    return total_;
  }

  template <typename Out>
  __device__ void store(int tile, const Flags& flags, const ColumnLanes& lanes, const Sums& warp_carry_in) {
    const Layout& layout = params_.plan.layout;
    const TileRows rows = span_.rows(tile);
    const Staging<Out> staging(shared_memory() + params_.plan.output_offset,
                               static_cast<Out*>(params_.y) + span_.y_offset + rows.begin * layout.rows.y_stride,
                               rows.count, span_.columns, layout.rows.y_stride, layout.columns.y_stride);
    const Run<Out> results = own_rows(staging, rows);
    const float carry_in = thread_carry_in(warp_carry_in, total_, lanes)[0];
    if (params_.exclusive || __any_sync(kAllLanes, flags.head_flags != 0)) {
      write_sums(results, carry_in, flags.head_flags, params_.exclusive);
    } else {
      write_sums(results, carry_in, 0, false);  // the same sums without head flags, in a third fewer instructions
    }
    for (uint64_t left = held_ > 0 ? flags.uncovered : 0; left != 0; left &= left - 1) {
      results.from(__ffsll(static_cast<long long>(left)) - 1).next() = static_cast<Out>(0.0f);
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
      U& element = *reinterpret_cast<U*>(shared_memory() + offset);
      offset += step;
      return element;
    }
  };

  template <typename Out>
  __device__ void write_sums(Run<Out> results, float sum, uint64_t head_flags, bool exclusive) {
    in_batches(held_, [&](auto size) {
      float terms[size.value];  // read first, as the compiler must assume that a result may overwrite any term
#pragma unroll
      for (float& term : terms) term = static_cast<float>(terms_.next());
#pragma unroll
      for (int i = 0; i < size; ++i) {
        const float earlier = static_cast<uint32_t>(head_flags) >> i & 1 ? 0.0f : sum;
        sum = earlier + terms[i];
        results.next() = static_cast<Out>((exclusive ? earlier : sum) * params_.scale);
      }
      head_flags >>= size;
    });
  }

  /// Covers `count` rows by calls of `body(size)`, each with a constant size to unroll by.
  template <typename Body>
  __device__ static void in_batches(int count, Body body) {
#pragma unroll 1
    for (; count >= kStagedBatch; count -= kStagedBatch) body(std::integral_constant<int, kStagedBatch>{});
#pragma unroll 1
    for (; count > 0; --count) body(std::integral_constant<int, 1>{});
  }

  __device__ static Staging<const T> input(const Params& params, const Span& span, const TileRows& rows) {
    const Layout& layout = params.plan.layout;
    const T* first = static_cast<const T*>(params.x) + span.x_offset + rows.begin * layout.rows.x_stride;
    return {shared_memory(), first, rows.count, span.columns, layout.rows.x_stride, layout.columns.x_stride};
  }

  template <typename U>
  __device__ Run<std::remove_const_t<U>> own_rows(const Staging<U>& staging, const TileRows& rows) const {
    const auto* first = reinterpret_cast<char*>(staging.at(rows.row_at(first_place()), first_column()));
    const int step = staging.row_step() * static_cast<int>(sizeof(U));
    return {static_cast<unsigned>(first - shared_memory()), rows.reverse ? -step : step};
  }

  const Params& params_;
  const Span& span_;
  int group_;
  unsigned lanes_;
  Run<T> terms_;
  int held_;
  Sums total_;
};

}  // namespace fusekit::scan
