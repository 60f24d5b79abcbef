// With c and r = rsqrt(mean(c^2) + eps) as in the forward, and g = dy * (weight + offset):
//
//   ds = r * (g - c * r^2 * mean(g * c)) + dsum        dweight = the sum over rows of dy * c * r
//
// s is the norm's input: x, or x + residual. ds is the gradient of both. A layer norm also takes mean(g) off the first
// g, and its dbias is the sum over rows of dy.
#pragma once

#include "common/column_sums.cuh"
#include "rms_norm/norm_types.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {

/// Sums over rows, for N columns of dweight and, in a layer norm, of dbias.
template <size_t N, bool kCentered>
using ParameterSums = std::array<Floats<N>, 1 + kCentered>;

/// The sums over a row that ds needs.
struct RowTotals {
  float g_dot_c;
  float g;  ///< only a layer norm has it
};

/// The same N columns of c and of dy, and the arithmetic on those columns.
template <size_t N, bool kCentered>
struct BackwardTerms {
  __device__ BackwardTerms(const Floats<N>& s, const Floats<N>& gradient, RowStatistics row)
      : c(centered_on<kCentered>(row.mean, s)), dy(gradient), scale(row.scale) {}

  __device__ Floats<N> g(const NormProblem& p, const Floats<N>& weight) const {
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = __fmul_rn(dy[i], weight[i] + p.weight_offset);
    return values;
  }

  __device__ void add_to(ParameterSums<N, kCentered>& sums) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sums[0][i] = fmaf(dy[i], c[i] * scale, sums[0][i]);
      if constexpr (kCentered) sums[1][i] += dy[i];
    }
  }

  Floats<N> c, dy;
  float scale;
};

/// N columns of ds.
template <bool kCentered, size_t N>
__device__ inline Floats<N> input_gradient(const NormProblem& p, const Floats<N>& c, const Floats<N>& g, float scale,
                                           RowTotals totals, const Floats<N>& dsum) {
  const float slope = totals.g_dot_c * p.inverse_width * scale * scale;  // in this order, lest r^2 underflow
  Floats<N> values = centered_on<kCentered>(__fmul_rn(totals.g, p.inverse_width), g);
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = fmaf(scale, fmaf(-slope, c[i], values[i]), dsum[i]);
  return values;
}

/// s and dy as they lie in memory. Without `kInPlace`, their words have yet to be shifted.
template <typename T, typename S, bool kInPlace = true>
struct PackedTerms {
  static constexpr size_t N = kVectorLength<T>;
  typename Row<S, kInPlace, N>::Loaded s;
  typename Row<T, kInPlace, N>::Loaded dy;

  template <bool kCentered>
  __device__ BackwardTerms<N, kCentered> unpacked(RowStatistics row) const {
    return {unpack(s), unpack(dy), row};
  }
};

/// `store_column_sums` of the parameters' gradients.
template <size_t N, size_t kResults>
__device__ inline void store_parameter_sums(const NormBackward& p, int row_split, int64_t first_column,
                                            int threads_per_row, const std::array<Floats<N>, kResults>& sums) {
  std::array<const ColumnSums*, kResults> results{&p.dweight};
  if constexpr (kResults > 1) results[1] = &p.dbias;
  store_column_sums<NormBackwardPlan::kMaxThreads>(results, row_split, first_column, threads_per_row, sums);
}

/// Adds up a persistent CTA's sums into the CTA's partial rows. The whole CTA must call.
template <typename T, bool kCentered, int kVectors>
__device__ inline void store_partial_rows(const NormBackward& p,
                                          const ParameterSums<kVectorLength<T>, kCentered> (&sums)[kVectors]) {
  for_each_vector<T, kVectors>([&](int v, int column) {
    const int first_column = v * blockDim.x * kVectorLength<T>;
    if (blockDim.y > 1 && first_column < p.width) {
      __syncthreads();
      store_parameter_sums(p, blockIdx.x, first_column, blockDim.x, sums[v]);
    } else if (column < p.width) {
      if (!kCentered || p.dweight.result != nullptr) store_sums(p.dweight, blockIdx.x, column, sums[v].front());
      if (kCentered && p.dbias.result != nullptr) store_sums(p.dbias, blockIdx.x, column, sums[v].back());
    }
  });
}

}  // namespace fusekit
