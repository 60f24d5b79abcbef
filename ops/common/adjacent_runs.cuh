// Storing the runs of a warp whose lanes follow one another along a row, at any element-aligned address.
//
// `store_run` writes each sector up to four times. Here a lane takes the end of the run before its own by shuffles, and
// stores the aligned vector in which its own run begins. Only the two ends of the lanes' span go element by element.
#pragma once

#include "common/arithmetic.h"
#include "common/runs.cuh"

namespace fusekit {
namespace detail {

/// The last `bytes` of `before`, and then the start of `run`.
template <typename T>
__device__ inline Packed<T> joined(const Packed<T>& before, const Packed<T>& run, int bytes) {
  uint32_t words[8];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = before.words[i];
    words[4 + i] = run.words[i];
  }
  // Registers cannot be indexed, so whole words move by selects: by two, and then by one.
#pragma unroll
  for (int distance = 2; distance > 0; --distance) {
#pragma unroll
    for (int i = 7; i >= distance; --i) {
      const uint32_t near = words[i];
      const uint32_t far = words[i - distance];
      words[i] = (bytes & 4 * distance) != 0 ? far : near;
    }
  }
  Packed<T> vector;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    vector.words[i] = sizeof(T) == 4 ? words[4 + i] : __funnelshift_l(words[3 + i], words[4 + i], 8 * bytes);  // mod 32
  }
  return vector;
}

template <typename T>
__device__ inline void store_element_if(bool wanted, T* target, const Packed<T>& vector, int index) {
  if constexpr (sizeof(T) == 4) {
    ptx::store_word_if(wanted, target + index, vector.words[index]);
  } else {
    ptx::store_half_word_if(wanted, target + index, vector.words[index / 2] >> index % 2 * 16);
  }
}

}  // namespace detail

/// Stores each thread's `run` at its `target`, as far as the row reaches: `left` elements from there, which may be
/// negative. The whole warp must call. A row is one threadIdx.y, of whole warps or a power of two below a warp. Its
/// threads agree on `wanted`, and their targets are a vector apart.
template <typename T>
__device__ inline void store_adjacent_runs(bool wanted, T* target, const Packed<T>& run, int left) {
  constexpr int N = kVectorLength<T>;
  const int lanes = min(static_cast<int>(blockDim.x), kWarpSize);
  Packed<T> before;
#pragma unroll
  for (int i = 0; i < 4; ++i) before.words[i] = __shfl_sync(~0U, run.words[i], threadIdx.x + lanes - 1, lanes);
  const Packed<T> vector = detail::joined(before, run, misalignment(target));
  const int borrowed = misalignment(target) / sizeof(T);
  T* const aligned = target - borrowed;
  const int reach = wanted ? left + borrowed : 0;  // the elements from `aligned` to the row's end

  // The first lane has borrowed from the last, so the front of its vector belongs after the span.
  const bool split = (threadIdx.x & (lanes - 1)) == 0 && borrowed > 0;
  const int front = split ? min(borrowed, reach - lanes * N) : reach;
  store_packed_if(front >= N, aligned, vector);
  T* const front_target = split ? aligned + lanes * N : aligned;
  const int front_end = front < N ? front : 0;
  const int back_end = split ? reach : 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < N - 1) detail::store_element_if(i < front_end, front_target, vector, i);
    if (i > 0) detail::store_element_if(i >= borrowed && i < back_end, aligned, vector, i);
  }
}

}  // namespace fusekit
