// Sums over the lanes of a warp. All add as the same binary tree, neighbours first.
#pragma once

#include <algorithm>

#include "common/arithmetic.h"
#include "common/vector.cuh"

namespace fusekit {

template <size_t N>
__device__ inline float sum_as_tree(Floats<N> values) {
#pragma unroll
  for (int distance = 1; distance < N; distance *= 2) {
#pragma unroll
    for (int i = 0; i < N; i += 2 * distance) values[i] += values[i + distance];
  }
  return values[0];
}

/// Sums as a tree over aligned groups of `lanes` threads, or over the warp if `lanes` is larger.
__device__ inline float sum_over_lanes(float value, int lanes) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const float other = __shfl_xor_sync(~0U, value, distance);
    if (distance < lanes) value += other;
  }
  return value;
}

/// Continues the tree of `sum_over_lanes` from groups of `kFrom` lanes to groups of `kTo`. Three shuffles at once climb
/// two levels in the time of one.
template <int kFrom, int kTo>
__device__ inline float climb(float value) {
  if constexpr (kFrom == kTo) {
    return value;
  } else {
    constexpr int kWays = std::min(4, kTo / kFrom);
    Floats<kWays> groups{value};
#pragma unroll
    for (int i = 1; i < kWays; ++i) groups[i] = __shfl_xor_sync(~0U, value, i * kFrom);
    return climb<kFrom * kWays, kTo>(sum_as_tree(groups));
  }
}

/// Lane l gets the warp's sum of `parts[l % kVectors]`: on the first levels, two lanes share out what is left to sum.
template <size_t kVectors>
__device__ inline float sum_over_warp(Floats<kVectors> parts) {
#pragma unroll
  for (int distance = 1; distance < kVectors; distance *= 2) {
    const bool upper = (threadIdx.x & distance) != 0;
#pragma unroll
    for (int v = 0; v < kVectors; v += 2 * distance) {
      const float kept = upper ? parts[v + distance] : parts[v];
      const float given = upper ? parts[v] : parts[v + distance];
      parts[v] = kept + __shfl_xor_sync(~0U, given, distance);
    }
  }
  return climb<kVectors, kWarpSize>(parts[0]);
}

}  // namespace fusekit
