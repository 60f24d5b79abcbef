// One lane's share of a head in the vector kernels: two vectors, which hold whole pairs in either layout.
//
// With N elements a vector, lane j of those that turn takes the N channels from j N and the N from R/2 + j N. The other
// lanes take the channels that pass. So a warp's access is whole sectors, and a turn needs no shuffle.
#pragma once

#include "common/ptx/prefetch.cuh"
#include "rms_norm/row_sum.cuh"
#include "rope/grid.cuh"

namespace fusekit {

template <typename T>
class HeadShare {
 public:
  static constexpr int N = kVectorLength<T>;
  using Values = Floats<2 * N>;

  template <typename Element>
  struct Angles {
    Packed<Element, N> cos, sin;
  };

  __device__ explicit HeadShare(const RopeProblem& p) : p_(p) {
    const int first = threadIdx.x * N;
    const auto pairs = static_cast<int>(p.pairs);
    turns_ = first < pairs;
    columns_[0] = turns_ ? first : 2 * first;
    columns_[1] = columns_[0] + (turns_ ? pairs : N);
    // Interleaved, each vector has half a vector of angles of its own.
    angle_columns_[0] = p.interleaved ? columns_[0] / 2 : first;
    angle_columns_[1] = p.interleaved ? columns_[1] / 2 : first + N / 2;
  }

  __device__ int column(int v) const { return columns_[v]; }
  __device__ bool inside(int v) const { return columns_[v] < static_cast<int>(p_.dim); }

  template <typename Element>
  __device__ void prefetch(bool wanted, const Element* head) const {
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      if (wanted && inside(v)) ptx::prefetch_l2(head + columns_[v]);
    }
  }

  template <typename Element>
  __device__ void prefetch_angles(bool wanted, const Element* cos, const Element* sin) const {
    if (!wanted || !turns_) return;
    ptx::prefetch_l2(cos + threadIdx.x * N);
    ptx::prefetch_l2(sin + threadIdx.x * N);
  }

  /// Channels past the head's end read as zero, and so do all unless `wanted`.
  template <typename Element>
  __device__ Packed<Element, 2 * N> load(bool wanted, const Element* head) const {
    Packed<Element, 2 * N> both;
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      const Packed<Element, N> vector = load_packed_if<N>(wanted && inside(v), head + columns_[v]);
#pragma unroll
      for (int i = 0; i < vector.kWords; ++i) both.words[v * vector.kWords + i] = vector.words[i];
    }
    return both;
  }

  template <typename Element>
  __device__ Angles<Element> load_angles(bool wanted, const Element* cos, const Element* sin) const {
    return {load_angle_row(wanted && turns_, cos), load_angle_row(wanted && turns_, sin)};
  }

  __device__ void store(bool wanted, T* head, const Values& values) const {
    const Packed<T, 2 * N> both = pack<T>(values);
#pragma unroll
    for (int v = 0; v < 2; ++v) ptx::store_if(wanted && inside(v), head + columns_[v], both.words + 4 * v);
  }

  /// A channel that passes is left alone, not turned by an angle of 0, which would spread an infinity to its partner.
  template <typename Element>
  __device__ void turn(Values& values, const Angles<Element>& angles) const {
    if (!turns_) return;
    const Floats<N> cos = unpack(angles.cos);
    const Floats<N> sin = unpack(angles.sin);
    const auto turn_pair = [&](int i, float& a, float& b) {
      const float sine = p_.direction * sin[i];
      const float turned_a = fmaf(a, cos[i], -b * sine);
      b = fmaf(b, cos[i], a * sine);
      a = turned_a;
    };
    if (p_.interleaved) {
#pragma unroll
      for (int i = 0; i < N; ++i) turn_pair(i, values[2 * i], values[2 * i + 1]);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) turn_pair(i, values[i], values[i + N]);
    }
  }

  /// The mean of `a * b` over the head. The whole warp must call.
  __device__ float mean_product(const Values& a, const Values& b) const {
    return sum_over_lanes(dot(a, b), blockDim.x) * p_.inverse_dim;
  }

  /// The factor of the head's norm. The whole warp must call.
  __device__ float inverse_rms(const Values& x) const { return rsqrtf(mean_product(x, x) + p_.eps); }

 private:
  template <typename Element>
  __device__ Packed<Element, N> load_angle_row(bool wanted, const Element* row) const {
    Packed<Element, N> angles{};
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      if constexpr (sizeof(Element) > sizeof(T)) {
        ptx::load_if<ptx::Caching::Keep>(wanted, row + angle_columns_[v], angles.words + 4 * v);
      } else {
        ptx::load_two_words_if(wanted, row + angle_columns_[v], angles.words + 2 * v);
      }
    }
    return angles;
  }

  const RopeProblem& p_;
  bool turns_;
  int columns_[2];
  int angle_columns_[2];
};

/// Calls `body` with values of the types of the heads, the weights and the angles, and with the plan's bundle.
template <typename Body>
void with_rope_types(const RopeProblem& problem, const RopePlan& plan, Body&& body) {
  with_type(problem.dtype, [&](auto t) {
    with_type_or_float<decltype(t)>(problem.weight_dtype, [&](auto w) {
      with_type_or_float<decltype(t)>(problem.angle_dtype, [&](auto a) {
        with_constant<1, RopePlan::kMaxBundle>(plan.bundle, [&](auto bundle) { body(t, w, a, bundle); });
      });
    });
  });
}

}  // namespace fusekit
