// With r = rsqrt(mean(x^2) + eps), which the forward saved, and g = dy * (weight + offset):
//
//   dx = r * (g - x * r^2 * mean(g * x)) + dsum        dweight = the sum over rows of dy * x * r
#pragma once

#include "common/column_sums.cuh"
#include "rms_norm/norm_types.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {

/// One vector of x and of dy, and the arithmetic on them.
template <typename T>
struct NormPiece {
  static constexpr size_t N = kVectorLength<T>;
  Packed<T> x, dy;

  template <typename W>
  __device__ Floats<N> g(const NormProblem& p, const Packed<W, N>& weight) const {
    Floats<N> values = unpack(dy);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = __fmul_rn(values[i], unpack(weight)[i] + p.weight_offset);
    return values;
  }

  template <typename W>
  __device__ float g_dot_x(const NormProblem& p, const Packed<W, N>& weight) const {
    return dot(g(p, weight), unpack(x));
  }

  /// `row_dot` is the sum of `g_dot_x` over the row.
  template <typename W>
  __device__ Floats<N> dx(const NormProblem& p, const Packed<W, N>& weight, float scale, float row_dot,
                          const Packed<T>& dsum) const {
    const float slope = row_dot * p.inverse_width * scale * scale;  // in this order, lest r^2 underflow
    Floats<N> values = g(p, weight);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = fmaf(scale, fmaf(-slope, unpack(x)[i], values[i]), unpack(dsum)[i]);
    return values;
  }

  __device__ void add_dweight(Floats<N>& dweight, float scale) const {
#pragma unroll
    for (int i = 0; i < N; ++i) dweight[i] = fmaf(unpack(dy)[i], unpack(x)[i] * scale, dweight[i]);
  }
};

__device__ inline float saved_scale(const NormProblem& p, int64_t row) { return row < p.rows ? p.scales[row] : 0.0f; }

/// One row of the backward, held in the registers of one row of threads.
template <typename T, typename W, int kVectors>
class ResidentBackward {
 public:
  __device__ ResidentBackward(const NormBackward& p, int64_t row)
      : p_(p),
        row_(row),
        width_(row < p.rows ? p.width : 0),
        x_(p.x, row, width_),
        dy_(p.dy, row, width_),
        dsum_(p.dsum, row, width_),
        dx_(p.dx, row, width_),
        weight_(p.weight, 0, width_) {}

  __device__ void prefetch() const {
    for_each_vector<T, kVectors>([&](int, int column) {
      x_.prefetch(column);
      dy_.prefetch(column);
      dsum_.prefetch(column);
    });
  }

  __device__ void load() {
    for_each_vector<T, kVectors>([&](int v, int column) {
      pieces_[v] = {x_.load(column), dy_.load(column)};
      if (kRoomy) weights_[v] = weight_.load(column);
      if (kRoomy) dsums_[v] = dsum_.load(column);
    });
    scale_ = saved_scale(p_, row_);
  }

  /// The whole block must call; see ChunkSums for `scratch`. Also calls `visit(v, column, piece, scale)` for
  /// each vector, while it is still in registers.
  template <typename Visit>
  __device__ void store_dx(ChunkSums& scratch, Visit&& visit) {
    Floats<kVectors> dots;
    for_each_vector<T, kVectors>([&](int v, int column) { dots[v] = pieces_[v].g_dot_x(p_, weight(v, column)); });
    const float row_dot = sum_over_row<NormBackwardPlan::kMaxThreads>(dots, scratch);
    for_each_vector<T, kVectors>([&](int v, int column) {
      if (kVectors > 1) pieces_[v] = {kept_packed(pieces_[v].x), kept_packed(pieces_[v].dy)};
      if (kVectors > 1 && kRoomy) weights_[v] = kept_packed(weights_[v]);
      const Packed<T> dsum = kRoomy ? dsums_[v] : dsum_.load(column);
      dx_.store(column, pieces_[v].dx(p_, weight(v, column), scale_, row_dot, dsum));
      visit(v, column, pieces_[v], scale_);
    });
  }

 private:
  /// With the most vectors there are no registers for weights or dsum, which are then loaded where they are used.
  static constexpr bool kRoomy = kVectors < NormPlan::kMaxVectors;
  using Weights = Packed<W, kVectorLength<T>>;

  __device__ Weights weight(int v, int column) const { return kRoomy ? weights_[v] : weight_.load(column); }

  const NormBackward& p_;
  const int64_t row_;
  const int width_;
  const ResidentRow<T> x_, dy_, dsum_, dx_;
  const ResidentRow<T, W> weight_;
  NormPiece<T> pieces_[kVectors];
  Weights weights_[kVectors];
  Packed<T> dsums_[kVectors];
  float scale_;
};

}  // namespace fusekit
