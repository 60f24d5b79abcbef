// A thread's share of a `StripPlan`.
#pragma once

#include "common/launch.cuh"
#include "common/rows.cuh"
#include "common/strip_plan.h"

namespace fusekit {

inline LaunchShape launch_shape(const StripPlan& plan) {
  return {static_cast<unsigned>(plan.strips) * plan.parts, dim3(plan.lanes, plan.height)};
}

template <typename T, bool kVectorized>
class Strip {
 public:
  static constexpr int kLength = kVectorLength<T>;

  __device__ Strip(const StripPlan& plan, int64_t rows, int64_t width)
      : part(blockIdx.x / plan.strips),
        column((int64_t{blockIdx.x % plan.strips} * plan.lanes + threadIdx.x) * kLength),
        plan_(plan),
        rows_(column < width ? rows : 0),
        width_(width),
        first_row_(int64_t{part} * kRows * plan.height + threadIdx.y) {}

  /// A null operand, or a column out of range, reads as zeros.
  __device__ Packed<T> load(const Rows& operand, int64_t row) const {
    return operand.data != nullptr && row < rows_ ? Row<T, kVectorized>(operand, row, width_).load(column)
                                                  : Packed<T>{};
  }

  /// A null operand is skipped.
  __device__ void store(const Rows& operand, int64_t row, const Floats<kLength>& values) const {
    if (operand.data != nullptr) Row<T, kVectorized>(operand, row, width_).store(column, values);
  }

  /// Asks L2 for the first rows that `for_each_row` will load.
  template <typename... Inputs>
  __device__ void prefetch(const Inputs&... inputs) const {
    if (blockIdx.x >= plan_.first_wave) return;
#pragma unroll
    for (int i = 0; i < kRows; ++i) (prefetch_row(inputs, first_row_ + i * plan_.height), ...);
  }

  /// Calls `body(row, values...)` for each of the thread's rows, with one `Floats` for each of `inputs`.
  template <typename Body, typename... Inputs>
  __device__ void for_each_row(Body&& body, const Inputs&... inputs) const {
    static_assert(kRows == 2);
    for (int64_t row = first_row_; row < rows_; row += int64_t{plan_.parts} * kRows * plan_.height) {
      const int64_t next = row + plan_.height;
      // Binding the operands issues their loads, so both rows are on their way before either is used.
      const auto bind = [&](int64_t index, auto... loaded) { return [=, &body] { body(index, unpack(loaded)...); }; };
      const auto first = bind(row, load(inputs, row)...);
      const auto second = bind(next, load(inputs, next)...);
      first();
      if (next < rows_) second();
    }
  }

  const int part;
  const int64_t column;

 private:
  static constexpr int kRows = StripPlan::kRowsInFlight;

  __device__ void prefetch_row(const Rows& operand, int64_t row) const {
    if (operand.data != nullptr && row < rows_) Row<T, kVectorized>(operand, row, width_).prefetch(column);
  }

  const StripPlan& plan_;
  const int64_t rows_;
  const int64_t width_;
  const int64_t first_row_;
};

}  // namespace fusekit
