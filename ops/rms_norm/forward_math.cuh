// y = s * rsqrt(mean(s^2) + eps) * (weight + offset), where s is x or x + residual.
#pragma once

#include "common/vector.cuh"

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

__device__ inline float row_scale(float sum_of_squares, float inverse_width, float eps) {
  return rsqrtf(fmaf(sum_of_squares, inverse_width, eps));
}

template <size_t N>
__device__ inline Floats<N> normalize(Floats<N> sum, float scale, const Floats<N>& weight, float offset) {
#pragma unroll
  for (int i = 0; i < N; ++i) sum[i] = sum[i] * scale * (weight[i] + offset);
  return sum;
}

}  // namespace fusekit
