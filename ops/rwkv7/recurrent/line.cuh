// A row or a column of a head's state, in the registers of a few lanes.
#pragma once

#include <algorithm>

#include "common/launch.cuh"
#include "rwkv7/elements.cuh"
#include "rwkv7/recurrent/kernels.h"

namespace fusekit::rwkv7::recurrent {

/// Neighbouring lanes have the same part of different lines, and so load the same vectors.
template <int kSize>
struct Line {
  static constexpr int kVector = kVectorLength<float>;
  static constexpr int kElements = kSize % 3 == 0 ? 12 : std::max(8, kSize / kWarpSize);  ///< a lane's
  static constexpr int kLanes = kSize / kElements;
  static constexpr int kPerWarp = kWarpSize / kLanes;
  static constexpr int kThreads = std::min(16 * kLanes, 256);
  static constexpr int kPerCta = kThreads / kLanes;
  using Part = Floats<kElements>;

  /// The CTAs that share a state.
  static constexpr unsigned tiles(int size) { return ceil_div(size, kPerCta); }

  __device__ static int index(int tile) {
    return tile * kPerCta + threadIdx.x / kWarpSize * kPerWarp + threadIdx.x % kPerWarp;
  }

  __device__ static int lane() { return threadIdx.x % kWarpSize / kPerWarp; }

  /// Where the lane's element `i` lies along the line.
  __device__ static int place(int i) { return (i / kVector * kLanes + lane()) * kVector + i % kVector; }

  /// The lane's part of an aligned line in memory.
  __device__ static Part load(const float* line) {
    Part part;
#pragma unroll
    for (int first = 0; first < kElements; first += kVector) {
      const Floats<kVector> vector = unpack(load_packed<kVector>(line + place(first)));
#pragma unroll
      for (int i = 0; i < kVector; ++i) part[first + i] = vector[i];
    }
    return part;
  }

  __device__ static Part load(const float* record, Vector vector) {
    return load(record + floats_before(vector, kSize));
  }

  /// Adds up the lanes' shares of several sums at once. The whole warp must call.
  template <size_t N>
  __device__ static Floats<N> totals(Floats<N> shares) {
#pragma unroll
    for (int distance = kPerWarp; distance < kWarpSize; distance *= 2) {
#pragma unroll
      for (float& share : shares) share += __shfl_xor_sync(~0U, share, distance);
    }
    return shares;
  }

  /// `totals` of several groups of sums, as a reduce-scatter: at each distance a lane gives half of its groups away.
  /// One lane calls `body(i, totals)` for each group.
  template <int kDistance = kPerWarp, size_t N, size_t kGroups, typename Body>
  __device__ static void scatter_totals(const std::array<Floats<N>, kGroups>& shares, Body body, int first = 0,
                                        bool calls = true) {
    static_assert(kGroups == ceil_pow2(kGroups));
    if constexpr (kDistance == kWarpSize) {
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        if (calls) body(first + i, shares[i]);
      }
    } else {
      constexpr int kHalf = kGroups / 2;
      const bool upper = (threadIdx.x & kDistance) != 0;
      std::array<Floats<N>, kGroups - kHalf> kept;
#pragma unroll
      for (int i = 0; i < kept.size() * N; ++i) {
        const float low = shares[i / N][i % N], high = shares[i / N + kHalf][i % N];
        kept[i / N][i % N] = (upper ? high : low) + __shfl_xor_sync(~0U, upper ? low : high, kDistance);
      }
      scatter_totals<2 * kDistance>(kept, body, first + (upper ? kHalf : 0), calls && (kHalf > 0 || !upper));
    }
  }

  /// Deals out values that all lanes of the line have: one lane calls `body(i, values[i])` for each.
  template <size_t N, typename Body>
  __device__ static void deal(const Floats<N>& values, Body body) {
    constexpr int kCount = N;
#pragma unroll
    for (int first = 0; first < kCount; first += kLanes) {
      unsigned own = 0;
#pragma unroll
      for (int i = first; i < kCount && i < first + kLanes; ++i) {
        const unsigned bits =
            computed_now(__float_as_uint(values[i]));  // or the choice becomes an index into the stack
        if (first + lane() == i) own = bits;
      }
      if (first + lane() < kCount) body(first + lane(), __uint_as_float(own));
    }
  }
};

template <typename Body, size_t... kIndices>
void with_size(const Plan& plan, Body& body, std::index_sequence<kIndices...>) {
  with_constant<kPaddedSizes[kIndices]...>(plan.padded_size, body);
}

/// Calls `body` with the plan's padded size as a compile-time constant.
template <typename Body>
void with_size(const Plan& plan, Body&& body) {
  with_size(plan, body, std::make_index_sequence<kPaddedSizes.size()>{});
}

}  // namespace fusekit::rwkv7::recurrent
