// One aligned row of the norms' backward, held in the registers of one row of threads.
#pragma once

#include "rms_norm/backward_math.cuh"

namespace fusekit {

template <typename T, typename S, typename W, bool kCentered, int kVectors>
class ResidentBackward {
 public:
  /// A ChunkSums for each of the row's sums.
  using Scratch = ChunkSums[1 + kCentered];

  __device__ ResidentBackward(const NormBackward& p, int64_t row)
      : p_(p),
        row_(row),
        width_(row < p.rows ? p.width : 0),
        dy_(p.dy, row, width_),
        dx_(p.dx, row, width_),
        s_(p.x, row, width_),
        dsum_(p.dsum, row, width_),
        dresidual_(p.dresidual, row, width_),
        weight_(p.weight, 0, width_) {}

  __device__ void prefetch() const {
    for_each_vector<T, kVectors>([&](int, int column) {
      s_.prefetch(column);
      dy_.prefetch(column);
      dsum_.prefetch(column);
      if (row_ == 0) weight_.prefetch(column);
    });
    prefetch_statistics<kCentered>(p_, row_);
  }

  __device__ void load() {
    for_each_vector<T, kVectors>([&](int v, int column) {
      terms_[v] = {s_.load(column), dy_.load(column)};
      if (kRoomy) weights_[v] = weight_.load(column);
      if (kRoomy) dsums_[v] = dsum_.load(column);
    });
    statistics_ = saved_statistics<kCentered>(p_, row_);
  }

  /// Stores the inputs' gradients. The whole CTA must call; see ChunkSums for `scratch`. Also calls `visit(v, column,
  /// terms)` for each vector, while the vector is still in registers.
  template <typename Visit>
  __device__ void store_gradients(Scratch& scratch, Visit&& visit) {
    const RowTotals totals = sum_row(scratch);
    for_each_vector<T, kVectors>([&](int v, int column) {
      if (kVectors > 1) terms_[v] = {kept_packed(terms_[v].s), kept_packed(terms_[v].dy)};
      if (kVectors > 1 && kRoomy) weights_[v] = kept_packed(weights_[v]);
      const Packed<S, N> dsum = kRoomy ? dsums_[v] : dsum_.load(column);
      const Floats<N> ds = terms(v).ds(p_, weight(v, column), totals, unpack(dsum));
      dx_.store(column, ds);
      if (sizeof(S) > sizeof(T)) dresidual_.store(column, ds);
      visit(v, column, terms(v));
    });
  }

 private:
  static constexpr size_t N = kVectorLength<T>;
  /// With the most vectors, or a layer norm's two of an fp32 stream, there are no registers for weights or dsum, which
  /// are then loaded where they are used.
  static constexpr bool kRoomy = kVectors < (kCentered && sizeof(S) > sizeof(T) ? 2 : NormPlan::kMaxVectors);
  template <typename Element>
  using AlignedRow = Row<Element, true, N, int>;

  __device__ RowTotals sum_row(Scratch& scratch) const {
    Floats<kVectors> dots, gs;
    for_each_vector<T, kVectors>([&](int v, int column) {
      const Floats<N> g = terms(v).g(p_, weight(v, column));
      dots[v] = dot(g, terms(v).c);
      gs[v] = sum_in_order(g);
    });
    if constexpr (kCentered) {
      const float2 both = two_sums_over_row<NormBackwardPlan::kMaxThreads>(dots, gs, scratch);
      return {both.x, both.y};
    } else {
      return {sum_over_row<NormBackwardPlan::kMaxThreads>(dots, scratch[0]), 0.0f};
    }
  }

  __device__ BackwardTerms<N, kCentered> terms(int v) const {
    return terms_[v].template unpacked<kCentered>(statistics_);
  }
  __device__ Floats<N> weight(int v, int column) const { return unpack(kRoomy ? weights_[v] : weight_.load(column)); }

  const NormBackward& p_;
  const int64_t row_;
  const int width_;
  const AlignedRow<T> dy_, dx_;
  const AlignedRow<S> s_, dsum_, dresidual_;
  const AlignedRow<W> weight_;
  PackedTerms<T, S> terms_[kVectors];
  Packed<W, N> weights_[kVectors];
  Packed<S, N> dsums_[kVectors];
  RowStatistics statistics_;
};

}  // namespace fusekit
