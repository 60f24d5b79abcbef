// What the forward and backward kernels of the norms share.
#pragma once

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/rows.cuh"
#include "rms_norm/kernels.h"

namespace fusekit {

/// One slot for each warp of a block.
template <int N>
using WarpSums = Floats<N>[kWarpSize];

template <size_t N>
__device__ inline void sum_over_lanes(Floats<N>& values, int lanes) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance >= lanes) break;
#pragma unroll
    for (float& value : values) value += __shfl_xor_sync(~0U, value, distance);
  }
}

/// Gives every thread of a row (one threadIdx.y) the sum of `values` over that row. The whole block must call.
/// There is one barrier, so consecutive calls must use different `scratch`.
template <size_t N>
__device__ inline void sum_over_row(Floats<N>& values, Floats<N>* scratch) {
  sum_over_lanes(values, blockDim.x);
  if (blockDim.x <= kWarpSize) return;
  const int warps = blockDim.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  scratch += threadIdx.y * warps;
  if (lane == 0) scratch[threadIdx.x / kWarpSize] = values;
  __syncthreads();
  const int slot = lane & (~0U >> __clz(warps - 1));  // repeats at the next power of two, so every lane gets the total
  values = slot < warps ? scratch[slot] : Floats<N>{};
  sum_over_lanes(values, warps);
}

template <size_t N>
__device__ inline float dot(const Floats<N>& a, const Floats<N>& b) {
  float total = 0.0f;
#pragma unroll
  for (int i = 0; i < N; ++i) total = fmaf(a[i], b[i], total);
  return total;
}

__device__ inline float inverse_rms(const NormProblem& problem, float sum_of_squares) {
  return rsqrtf(fmaf(sum_of_squares, problem.inverse_width, problem.eps));
}

/// The weights of the N columns from `column`, or zeros if there are none.
template <typename W, bool kVectorized, int N>
__device__ inline Packed<W, N> load_weight(const NormProblem& problem, int64_t column) {
  if (problem.weight.data == nullptr) return {};
  return Row<W, kVectorized, N>(problem.weight, 0, problem.width).load(column);
}

/// Calls `body` with values of the element type and of the weight's type.
template <typename Body>
void with_norm_types(const NormProblem& problem, Body&& body) {
  with_type(problem.dtype,
            [&](auto type) { problem.weight_dtype == DType::Float ? body(type, float{}) : body(type, type); });
}

inline LaunchShape launch_shape(const NormPlan& plan) { return {dim3(plan.blocks), dim3(plan.threads, plan.height)}; }

}  // namespace fusekit
