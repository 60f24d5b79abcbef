// The weight's gradient by a reading of its own: a block sums a strip of columns over some or all of the rows.
#pragma once

#include "rms_norm/backward_math.cuh"

namespace fusekit {

/// For the grid's first `plan.strips * plan.parts` blocks. With `kVectorized`, the rows are also evenly spaced.
template <typename T, typename S, bool kVectorized>
__device__ void sum_dweight_strip(const NormBackward& p, const NormBackwardPlan& plan) {
  constexpr int N = kVectorLength<T>;
  constexpr int kInFlight = kVectorized ? 4 * sizeof(T) / sizeof(S) : 1;
  const int shift = __ffs(plan.lanes) - 1;
  const int height = blockDim.x * blockDim.y >> shift;
  const int part = plan.parts > 1 ? blockIdx.x / plan.strips : 0;
  const int64_t first_column = int64_t{blockIdx.x - part * plan.strips} * plan.lanes * N;
  const int64_t column = first_column + (thread_in_block() & (plan.lanes - 1)) * N;
  const int64_t step = int64_t{plan.parts} * height;
  const auto load = [&](auto type, const Rows& operand, int64_t row) {
    using Line = Row<decltype(type), kVectorized, N>;
    const int64_t width = row < p.rows ? p.width : 0;
    return (kVectorized ? Line::evenly_spaced(operand, row, width) : Line(operand, row, width)).load(column);
  };
  int64_t row = int64_t{part} * height + (thread_in_block() >> shift);
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Floats<N> dweight{};
#pragma unroll 1
  for (; row < p.rows; row += kInFlight * step) {
    PackedTerms<T, S> terms[kInFlight];
    float scales[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      terms[i] = {load(S{}, p.x, row + i * step), load(T{}, p.dy, row + i * step)};
      scales[i] = saved_scale(p, row + i * step);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) terms[i].unpacked().add_dweight(dweight, scales[i]);
  }
  store_column_sums<NormBackwardPlan::kMaxThreads>(p.dweight, part, first_column, plan.lanes, dweight);
}

}  // namespace fusekit
