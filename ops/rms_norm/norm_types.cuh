// What the launchers and kernels of the norms' two directions share.
//
// A kernel has up to three element types. T is the type of x, y and their gradients. S is the type of the residual
// stream: the residual, the sum and their gradients. W is the type of the weight and the bias. S and W are each T or
// float, and a thread takes as many of their elements at a time as a vector of T has.
//
// `kCentered` makes a kernel a layer norm's. Without it, no instruction or register goes to the mean or the bias.
#pragma once

#include "common/launch.cuh"
#include "common/rows.cuh"
#include "rms_norm/kernels.h"

namespace fusekit {

/// Calls `body` with the index and first column of each of the thread's vectors.
template <typename T, int kVectors, typename Body>
__device__ inline void for_each_vector(Body&& body) {
#pragma unroll
  for (int v = 0; v < kVectors; ++v) body(v, static_cast<int>((v * blockDim.x + threadIdx.x) * kVectorLength<T>));
}

/// What the forward saves of a row.
struct RowStatistics {
  float scale;
  float mean;  ///< 0 unless the norm is centered
};

template <bool kCentered>
__device__ inline void save_statistics(float* all, int64_t row, RowStatistics statistics) {
  if constexpr (kCentered) {
    reinterpret_cast<float2*>(all)[row] = {statistics.scale, statistics.mean};
  } else {
    all[row] = statistics.scale;
  }
}

/// One thread of the row asks L2 for the row's statistics.
template <bool kCentered>
__device__ inline void prefetch_statistics(const NormProblem& p, int64_t row) {
  if (threadIdx.x == 0 && row < p.rows) ptx::prefetch_l2(p.statistics + row * (1 + kCentered));
}

/// The statistics that lie `rows` rows after `first`, or zeros unless `wanted`.
template <bool kCentered>
__device__ inline RowStatistics load_statistics(bool wanted, const float* first, int64_t rows) {
  if constexpr (kCentered) {
    const float2 both = wanted ? reinterpret_cast<const float2*>(first)[rows] : float2{};
    return {both.x, both.y};
  } else {
    return {wanted ? first[rows] : 0.0f, 0.0f};
  }
}

/// Zeros for a row that does not exist.
template <bool kCentered>
__device__ inline RowStatistics saved_statistics(const NormProblem& p, int64_t row) {
  return load_statistics<kCentered>(row < p.rows, p.statistics, row);
}

template <bool kCentered, size_t N>
__device__ inline Floats<N> centered_on(float center, Floats<N> values) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = kCentered ? values[i] - center : values[i];
  return values;
}

/// Calls `body` with values of T and S, and with `kCentered`.
template <typename Body>
void with_stream_types(const NormProblem& problem, Body&& body) {
  with_type(problem.dtype, [&](auto t) {
    with_type_or_float<decltype(t)>(problem.stream_dtype, [&](auto s) {
      with_flag(problem.centered, [&](auto centered) { body(t, s, centered); });
    });
  });
}

/// Calls `body` with values of T, S and W, and with `kCentered`.
template <typename Body>
void with_norm_types(const NormProblem& problem, Body&& body) {
  with_stream_types(problem, [&](auto t, auto s, auto centered) {
    with_type_or_float<decltype(t)>(problem.weight_dtype, [&](auto w) { body(t, s, w, centered); });
  });
}

}  // namespace fusekit
