// The gradients of the weight and the bias by a reading of their own: a CTA sums a column tile over some or all of the
// rows.
#pragma once

#include "rms_norm/backward_math.cuh"

namespace fusekit {

/// The grid's first `plan.column_tiles * plan.row_splits` CTAs call this function. With `kVectorized`, the rows must
/// also be evenly spaced.
template <typename T, typename S, bool kCentered, bool kVectorized>
__device__ void sum_dweight_columns(const NormBackward& p, const NormBackwardPlan& plan) {
  constexpr int N = kVectorLength<T>;
  constexpr int kInFlight = kVectorized ? 4 * sizeof(T) / sizeof(S) : 1;
  const int shift = __ffs(plan.threads_per_row) - 1;
  const int rows_per_cta = blockDim.x * blockDim.y >> shift;
  const int row_split = plan.row_splits > 1 ? blockIdx.x / plan.column_tiles : 0;
  const int64_t first_column = int64_t{blockIdx.x - row_split * plan.column_tiles} * plan.threads_per_row * N;
  const int64_t column = first_column + (thread_in_cta() & (plan.threads_per_row - 1)) * N;
  const int64_t step = int64_t{plan.row_splits} * rows_per_cta;
  const auto load = [&](auto type, const Rows& operand, int64_t row) {
    using Line = Row<decltype(type), kVectorized, N>;
    const int64_t width = row < p.rows ? p.width : 0;
    return (kVectorized ? Line::evenly_spaced(operand, row, width) : Line(operand, row, width)).load(column);
  };
  int64_t row = int64_t{row_split} * rows_per_cta + (thread_in_cta() >> shift);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  ParameterSums<N, kCentered> sums{};
#pragma unroll 1
  for (; row < p.rows; row += kInFlight * step) {
    PackedTerms<T, S> terms[kInFlight];
    RowStatistics statistics[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      terms[i] = {load(S{}, p.x, row + i * step), load(T{}, p.dy, row + i * step)};
      statistics[i] = saved_statistics<kCentered>(p, row + i * step);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) terms[i].template unpacked<kCentered>(statistics[i]).add_to(sums);
  }
  store_parameter_sums(p, row_split, first_column, plan.threads_per_row, sums);
}

}  // namespace fusekit
