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
  static constexpr int kElements = std::max(8, kSize / kWarpSize);  ///< a lane's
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

  /// The whole warp must call.
  __device__ static float dot(const Part& x, const Part& y) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kElements; ++i) sum = fmaf(x[i], y[i], sum);
    return sum_over_lanes<kPerWarp, kWarpSize>(sum);
  }
};

/// Calls `body` with the plan's padded size as a compile-time constant.
template <typename Body>
void with_size(const Plan& plan, Body&& body) {
  with_constant<16, 32, 64, 128, 256, 512, kLargestSize>(plan.padded_size, body);
}

}  // namespace fusekit::rwkv7::recurrent
