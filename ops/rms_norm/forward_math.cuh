// y = c * rsqrt(mean(c^2) + eps) * (weight + offset) + bias. With s = x or x + residual, c is s, or for a layer norm
// s - mean(s).
//
// A layer norm takes two sums in turn, as mean(s^2) - mean(s)^2 cancels when the mean is far from zero. The first sum
// is of the distances from the row's first element, so that it too stays small, and a constant row has an exact mean.
//
// A backward reads the rounded s, which in a nearly constant row spreads far more or less than the exact s. So a layer
// norm saves the statistics of the rounded s, and takes two more sums for them.
#pragma once

#include "rms_norm/norm_types.cuh"

namespace fusekit {

/// x + residual in fp32. If a backward will read the sum in fp16, a sum that overflows fp16 is infinite here too, so
/// that the loss shows what spoils the gradients.
template <size_t N>
__device__ inline Floats<N> add_residual(Floats<N> sum, const Floats<N>& residual, bool saved_in_fp16) {
  constexpr float kLeastFp16Overflow = 65520.0f;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    sum[i] += residual[i];
    if (saved_in_fp16 && fabsf(sum[i]) >= kLeastFp16Overflow) sum[i] *= INFINITY;
  }
  return sum;
}

/// `values` as a backward will find them in memory.
template <typename S, size_t N>
__device__ inline Floats<N> rounded_to(const Floats<N>& values) {
  return unpack(pack<S>(values));
}

template <typename S>
__device__ inline float rounded_to(float value) {
  return static_cast<float>(static_cast<S>(value));
}

/// The distances from `center` of the first `count` values, and then zeros.
template <size_t N>
__device__ inline Floats<N> distances_from(float center, Floats<N> values, int count) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = i < count ? values[i] - center : 0.0f;
  return values;
}

__device__ inline float row_mean(float first_element, float sum_of_distances, float inverse_width) {
  return fmaf(sum_of_distances, inverse_width, first_element);
}

__device__ inline float row_scale(float sum_of_squares, float inverse_width, float eps) {
  return rsqrtf(fmaf(sum_of_squares, inverse_width, eps));
}

template <bool kCentered, size_t N>
__device__ inline Floats<N> normalize(const Floats<N>& sum, RowStatistics row, const Floats<N>& weight, float offset,
                                      const Floats<N>& bias) {
  Floats<N> y = centered_on<kCentered>(row.mean, sum);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    y[i] = kCentered ? fmaf(y[i] * row.scale, weight[i] + offset, bias[i]) : y[i] * row.scale * (weight[i] + offset);
  }
  return y;
}

}  // namespace fusekit
