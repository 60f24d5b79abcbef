// With r = rsqrt(mean(s^2) + eps), which the forward saved, and g = dy * (weight + offset):
//
//   ds = r * (g - s * r^2 * mean(g * s)) + dsum        dweight = the sum over rows of dy * s * r
//
// s is the norm's input: x, or x + residual. ds is the gradient of both.
#pragma once

#include "common/column_sums.cuh"
#include "rms_norm/norm_types.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {

/// The same N columns of s and of dy, and the arithmetic on those columns.
template <size_t N>
struct BackwardTerms {
  Floats<N> s, dy;

  __device__ Floats<N> g(const NormProblem& p, const Floats<N>& weight) const {
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = __fmul_rn(dy[i], weight[i] + p.weight_offset);
    return values;
  }

  __device__ float g_dot_s(const NormProblem& p, const Floats<N>& weight) const { return dot(g(p, weight), s); }

  /// `row_dot` is the sum of `g_dot_s` over the row.
  __device__ Floats<N> ds(const NormProblem& p, const Floats<N>& weight, float scale, float row_dot,
                          const Floats<N>& dsum) const {
    const float slope = row_dot * p.inverse_width * scale * scale;  // in this order, lest r^2 underflow
    Floats<N> values = g(p, weight);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = fmaf(scale, fmaf(-slope, s[i], values[i]), dsum[i]);
    return values;
  }

  __device__ void add_dweight(Floats<N>& dweight, float scale) const {
#pragma unroll
    for (int i = 0; i < N; ++i) dweight[i] = fmaf(dy[i], s[i] * scale, dweight[i]);
  }
};

/// BackwardTerms as they lie in memory.
template <typename T, typename S>
struct PackedTerms {
  static constexpr size_t N = kVectorLength<T>;
  Packed<S, N> s;
  Packed<T, N> dy;

  __device__ BackwardTerms<N> unpacked() const { return {unpack(s), unpack(dy)}; }
};

__device__ inline float saved_scale(const NormProblem& p, int64_t row) { return row < p.rows ? p.scales[row] : 0.0f; }

/// Adds up a persistent CTA's sums of dweight into the CTA's partial row. The whole CTA must call.
template <typename T, int kVectors>
__device__ inline void store_partial_dweight(const NormBackward& p,
                                             const Floats<kVectorLength<T>> (&dweight)[kVectors]) {
  for_each_vector<T, kVectors>([&](int v, int column) {
    const int first_column = v * blockDim.x * kVectorLength<T>;
    if (blockDim.y > 1 && first_column < p.width) {
      __syncthreads();
      store_column_sums<NormBackwardPlan::kMaxThreads>(p.dweight, blockIdx.x, first_column, blockDim.x, dweight[v]);
    } else if (column < p.width) {
      store_sums(p.dweight, blockIdx.x, column, dweight[v]);
    }
  });
}

}  // namespace fusekit
