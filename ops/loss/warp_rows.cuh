// What the loss's kernels share: a warp takes one row of a chunk.
#pragma once

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/rows.cuh"

namespace fusekit::loss {

inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;

inline LaunchShape warp_for_each_row(int rows, int parts = 1) {
  return {dim3(ceil_div(rows, kWarps), parts), dim3(kWarpSize, kWarps)};
}

__device__ inline int row_of_warp() { return blockIdx.x * kWarps + threadIdx.y; }

template <typename F>
__device__ inline float across_warp(float value, F f) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value = f(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

__device__ inline float warp_sum(float value) {
  return across_warp(value, [](float a, float b) { return a + b; });
}

__device__ inline float warp_max(float value) {
  return across_warp(value, [](float a, float b) { return fmaxf(a, b); });
}

/// Calls `body(column, values...)` for the lane's share of some rows' vectors. Several loads are in flight at once.
template <int kLength, typename Body, typename... Sources>
__device__ inline void for_each_vector(int width, Body body, const Sources&... sources) {
  constexpr int kStep = kWarpSize * kLength;
  for (int column = threadIdx.x * kLength; column < width; column += 4 * kStep) {
    const auto bind = [&](int i) {
      const int at = column + i * kStep;
      return [=](auto... loaded) { return [=] { body(at, unpack(loaded)...); }; }(sources.load(at)...);
    };
    const auto first = bind(0);
    const auto second = bind(1);
    const auto third = bind(2);
    const auto fourth = bind(3);
    first();
    second();
    third();
    fourth();
  }
}

}  // namespace fusekit::loss
