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

/// Calls `body` with the plan's padded size as a compile-time constant.
template <typename Body>
void with_size(const Plan& plan, Body&& body) {
  with_constant<16, 32, 48, 64, 96, 128, 192, 256, 512, kLargestSize>(plan.padded_size, body);
}

}  // namespace fusekit::rwkv7::recurrent
