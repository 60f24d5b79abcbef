// One contiguous row of the norms' backward, held in the registers of one row of threads.
//
// The kernels have few warps on an SM, so every instruction of a row shows in their time. A thread therefore keeps c
// and g in fp32 across the row's sum wherever registers allow, and finds a row's operands in one place.
#pragma once

#include "common/adjacent_runs.cuh"
#include "rms_norm/backward_math.cuh"

namespace fusekit {

template <typename T, typename S, typename W, bool kCentered, int kVectors, bool kAligned>
class ResidentBackward {
  static constexpr size_t N = kVectorLength<T>;

 public:
  /// A ChunkSums for each of the row's sums.
  using Scratch = ChunkSums[1 + kCentered];

  /// Where a row's inputs have the thread's first vector.
  struct Place {
    int row;
    int left;  ///< the columns from that vector to the row's end; none in a row that does not exist
    const S* s;
    const T* dy;
    const S* dsum;

    /// The same place, with the addresses computed ahead of the PDL wait.
    __device__ Place pinned() const { return {row, left, computed_now(s), computed_now(dy), computed_now(dsum)}; }
  };

  __device__ explicit ResidentBackward(const NormBackward& p) : p_(p), first_(threadIdx.x * N), step_(blockDim.x * N) {}

  __device__ Place locate(int row) const {
    int64_t offsets[] = {row * p_.x.inner_stride, row * p_.dy.inner_stride, row * p_.dsum.inner_stride};
    if ((p_.x.inner_size | p_.dy.inner_size | p_.dsum.inner_size) != 0) {
      const Rows* const operands[] = {&p_.x, &p_.dy, &p_.dsum};
#pragma unroll
      for (int i = 0; i < 3; ++i) offsets[i] = row_offset(*operands[i], row);
    }
    return {row, row < static_cast<int>(p_.rows) ? width() - first_ : 0, own<S>(p_.x) + offsets[0],
            own<T>(p_.dy) + offsets[1], own<S>(p_.dsum) + offsets[2]};
  }

  __device__ void prefetch(const Place& place) const {
    for_each_vector<T, kVectors>([&](int v, int) {
      if (inside(place, v)) ptx::prefetch_l2(place.s + v * step_);
      if (inside(place, v)) ptx::prefetch_l2(place.dy + v * step_);
      if (inside(place, v) && p_.dsum.data != nullptr) ptx::prefetch_l2(place.dsum + v * step_);
    });
    prefetch_statistics<kCentered>(p_, place.row);
  }

  __device__ void prefetch_weight() const {
    for_each_vector<T, kVectors>([&](int v, int) {
      if (weighted(v)) ptx::prefetch_l2(own<W>(p_.weight) + v * step_);
    });
  }

  /// Once, for any number of rows.
  __device__ void load_weight() {
    if (kRoomy) for_each_vector<T, kVectors>([&](int v, int) { weights_[v] = load_weight(v); });
  }

  __device__ void load(const Place& place) { kAligned ? load_aligned(place) : load_unaligned(place); }

  /// Calls `body(v, column, terms)` for each vector of the row that was loaded last.
  template <typename Body>
  __device__ void for_each_terms(Body&& body) const {
    for_each_vector<T, kVectors>([&](int v, int column) { body(v, column, terms(v)); });
  }

  /// Stores the inputs' gradients of that row. The whole CTA must call; see ChunkSums for `scratch`.
  __device__ void store_gradients(const Place& place, Scratch& scratch) {
    Floats<N> cs[kVectors], gs[kVectors];
    const auto unpack_vector = [&](int v) {
      cs[v] = terms(v).c;
      gs[v] = terms(v).g(p_, unpack(kRoomy ? weights_[v] : load_weight(v)));
    };
    Floats<kVectors> dots, g_sums;
    for_each_vector<T, kVectors>([&](int v, int) {
      unpack_vector(v);
      dots[v] = dot(gs[v], cs[v]);
      g_sums[v] = sum_in_order(gs[v]);
    });
    const RowTotals totals = sum_row(dots, g_sums, scratch);

    const int64_t offset = int64_t{place.row} * width();
    for_each_vector<T, kVectors>([&](int v, int) {
      if (!kRoomy) {
        terms_[v] = {kept_packed(terms_[v].s), kept_packed(terms_[v].dy)};
        unpack_vector(v);
      }
      const Floats<N> dsum = unpack(kRoomy ? dsums_[v] : load_dsum(place, v));
      const Floats<N> ds = input_gradient<kCentered>(p_, cs[v], gs[v], statistics_.scale, totals, dsum);
      if constexpr (kAligned) {
        store_packed_if(inside(place, v) && p_.dx.data != nullptr, own<T>(p_.dx) + offset + v * step_, pack<T>(ds));
      } else {
        store_unaligned(place, v, offset, pack<T>(ds));
      }
      if constexpr (sizeof(S) > sizeof(T)) {
        store_packed_if(inside(place, v) && p_.dresidual.data != nullptr, own<S>(p_.dresidual) + offset + v * step_,
                        pack<S>(ds));
      }
    });
  }

 private:
  /// With the most vectors there are no registers for c and g, which are then unpacked twice, nor for the weight or
  /// dsum, which are loaded where they are used.
  static constexpr bool kRoomy = kVectors < NormPlan::kMaxVectors;
  static_assert(kAligned || (kRoomy && std::is_same_v<S, T>));

  __device__ static RowTotals sum_row(Floats<kVectors> dots, Floats<kVectors> g_sums, Scratch& scratch) {
    if constexpr (kCentered) {
      const float2 both = two_sums_over_row<NormBackwardPlan::kMaxThreads>(dots, g_sums, scratch);
      return {both.x, both.y};
    } else {
      return {sum_over_row<NormBackwardPlan::kMaxThreads>(dots, scratch[0]), 0.0f};
    }
  }

  __device__ BackwardTerms<N, kCentered> terms(int v) const {
    return terms_[v].template unpacked<kCentered>(statistics_);
  }
  __device__ int width() const { return static_cast<int>(p_.width); }
  __device__ bool inside(const Place& place, int v) const { return v * step_ < place.left; }
  __device__ bool weighted(int v) const { return first_ + v * step_ < width() && p_.weight.data != nullptr; }

  /// The thread's first vector in an operand's first row.
  template <typename Element>
  __device__ Element* own(const Rows& operand) const {
    return static_cast<Element*>(operand.data) + first_;
  }

  __device__ Packed<W, N> load_weight(int v) const {
    if (!kAligned) return load_run<N>(own<W>(p_.weight) + v * step_, weighted(v) ? width() - first_ - v * step_ : 0);
    return load_packed_if<N>(weighted(v), own<W>(p_.weight) + v * step_);
  }

  __device__ Packed<S, N> load_dsum(const Place& place, int v) const {
    return load_packed_if<N>(inside(place, v) && p_.dsum.data != nullptr, place.dsum + v * step_);
  }

  __device__ void load_aligned(const Place& place) {
    for_each_vector<T, kVectors>([&](int v, int) {
      terms_[v] = {load_packed_if<N>(inside(place, v), place.s + v * step_),
                   load_packed_if<N>(inside(place, v), place.dy + v * step_)};
      if (kRoomy) dsums_[v] = load_dsum(place, v);
    });
    statistics_ = load_statistics<kCentered>(place.left > 0, p_.statistics, place.row);
  }

  /// Issues all of the row's loads before it shifts the first. Past the row's end dy is zero, and so is every term of a
  /// sum.
  __device__ void load_unaligned(const Place& place) {
    const auto load = [&](const auto* first, int v) { return load_run<N>(first + v * step_, place.left - v * step_); };
    PackedTerms<T, S, false> loaded[kVectors];
    for_each_vector<T, kVectors>([&](int v, int) {
      loaded[v] = {load(place.s, v), load(place.dy, v)};
      dsums_[v] = {};
    });
    statistics_ = load_statistics<kCentered>(place.left > 0, p_.statistics, place.row);
    if (p_.dsum.data != nullptr) {
      LoadedRun<S, N> dsums[kVectors];
      for_each_vector<T, kVectors>([&](int v, int) { dsums[v] = load(place.dsum, v); });
      for_each_vector<T, kVectors>([&](int v, int) { dsums_[v] = dsums[v]; });
    }
    for_each_vector<T, kVectors>([&](int v, int) { terms_[v] = {loaded[v].s, loaded[v].dy}; });
  }

  /// `offset` leads to the row in dx.
  __device__ void store_unaligned(const Place& place, int v, int64_t offset, const Packed<T>& ds) const {
    const bool wanted = place.row < static_cast<int>(p_.rows) && p_.dx.data != nullptr;
    store_adjacent_runs(wanted, own<T>(p_.dx) + offset + v * step_, ds, place.left - v * step_);
  }

  const NormBackward& p_;
  const int first_;  ///< the thread's first column
  const int step_;   ///< the columns from one of its vectors to the next
  PackedTerms<T, S> terms_[kVectors];
  Packed<W, N> weights_[kVectors];
  Packed<S, N> dsums_[kVectors];
  RowStatistics statistics_;
};

}  // namespace fusekit
