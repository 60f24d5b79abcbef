// A thread's share of a `ColumnTilePlan`.
#pragma once

#include "common/column_sums.cuh"
#include "common/column_tile_plan.h"
#include "common/launch.cuh"
#include "common/rows.cuh"

namespace fusekit {

inline LaunchShape launch_shape(const ColumnTilePlan& plan) {
  return {static_cast<unsigned>(plan.column_tiles) * plan.row_splits, dim3(plan.threads_per_row, plan.rows_per_cta)};
}

/// Whether the operands suit a ColumnTile with `kSimple`, whose addresses then take neither a branch nor a division.
template <typename... Operands>
bool all_simple(const Operands&... operands) {
  return ((operands.vectorized && operands.inner_size == 0) && ...);
}

template <typename T, bool kSimple, ptx::Caching kCaching = ptx::Caching::Keep>
class ColumnTile {
 public:
  static constexpr int kLength = kVectorLength<T>;

  __device__ ColumnTile(const ColumnTilePlan& plan, int64_t rows, int64_t width)
      : row_split_(blockIdx.x / plan.column_tiles),
        column_((int64_t{blockIdx.x % plan.column_tiles} * plan.threads_per_row + threadIdx.x) * kLength),
        plan_(plan),
        rows_(column_ < width ? rows : 0),
        width_(width),
        first_row_(int64_t{row_split_} * kRows * plan.rows_per_cta + threadIdx.y) {}

  __device__ typename Row<T, kSimple>::Loaded load(const Rows& operand, int64_t row) const {
    return at(operand, row).template load<kCaching>(column_);
  }

  __device__ void store(const Rows& operand, int64_t row, const Floats<kLength>& values) const {
    at(operand, row).store(column_, values);
  }

  /// Adds up the CTA's column sums, if `sums` has a result. The whole CTA must call.
  __device__ void store_sums(const ColumnSums& sums, const Floats<kLength>& values) const {
    if (sums.result == nullptr) return;
    store_column_sums<ColumnTilePlan::kThreads>(sums, row_split_, column_ - threadIdx.x * kLength,
                                                plan_.threads_per_row, values);
  }

  /// Asks L2 for the first rows that `for_each_row` will load.
  template <typename... Inputs>
  __device__ void prefetch(const Inputs&... inputs) const {
    if (blockIdx.x >= plan_.first_wave) return;
#pragma unroll
    for (int i = 0; i < kRows; ++i) (at(inputs, first_row_ + i * plan_.rows_per_cta).prefetch(column_), ...);
  }

  /// Calls `body(row, values...)` for each of the thread's rows, with one `Floats` for each of `inputs`.
  template <typename Body, typename... Inputs>
  __device__ void for_each_row(Body&& body, const Inputs&... inputs) const {
    static_assert(kRows == 2);
    const int64_t step = int64_t{plan_.row_splits} * kRows * plan_.rows_per_cta;
    for (int64_t row = first_row_; row < rows_; row += step) {
      const int64_t next = row + plan_.rows_per_cta;
      // Binding the operands issues their loads, so both rows are on their way before either is used.
      const auto bind = [&](int64_t index, auto... loaded) { return [=, &body] { body(index, unpack(loaded)...); }; };
      const auto first = bind(row, load(inputs, row)...);
      const auto second = bind(next, load(inputs, next)...);
      first();
      if (next < rows_) second();
    }
  }

 private:
  static constexpr int kRows = ColumnTilePlan::kRowsInFlight;

  __device__ Row<T, kSimple> at(const Rows& operand, int64_t row) const {
    const int64_t width = row < rows_ ? width_ : 0;
    return kSimple ? Row<T, kSimple>::evenly_spaced(operand, row, width) : Row<T, kSimple>(operand, row, width);
  }

  const int row_split_;
  const int64_t column_;
  const ColumnTilePlan& plan_;
  const int64_t rows_;
  const int64_t width_;
  const int64_t first_row_;
};

}  // namespace fusekit
