// The scan algorithm: a thread adds up its own rows, and shuffles bring in the rows of the lanes before it.
// A restart drops what came before by a select, as subtracting it would let in its rounding error, or its NaN.
#pragma once

#include "common/arithmetic.h"
#include "common/vector.cuh"

namespace fusekit::scan {

/// A block's dynamic shared memory.
__device__ inline char* shared_memory() {
  extern __shared__ uint4 vectors[];
  return reinterpret_cast<char*>(vectors);
}

inline constexpr unsigned kAllLanes = 0xffffffffU;

/// A thread's consecutive rows of a tile, in the order of summing.
template <int kRows, int kColumns>
using Patch = cuda::std::array<Floats<kColumns>, kRows>;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// The lanes of a warp that hold the same columns as this one. Higher lanes hold later rows.
struct ColumnLanes {
  unsigned all;
  int stride;
  unsigned restarting;  ///< those with a restart in their rows

  __device__ ColumnLanes(unsigned lanes, int lane_stride, unsigned restarting_in_warp)
      : all(lanes), stride(lane_stride), restarting(restarting_in_warp & lanes) {}

  __device__ bool is_first() const { return (all & earlier()) == 0; }
  __device__ bool is_last() const { return all >> lane_index() == 1; }
  __device__ bool restarted_earlier() const { return (restarting & earlier()) != 0; }

 private:
  __device__ static unsigned earlier() { return (1U << lane_index()) - 1; }
};

__device__ inline int highest_bit(unsigned bits) { return 31 - __clz(static_cast<int>(bits)); }

/// Whether none of a thread's rows up to and with `row` restarts the sum.
__device__ inline bool open_at(unsigned restarts, int row) { return (restarts & ((2U << row) - 1)) == 0; }

template <size_t N>
__device__ inline void add_if(bool wanted, cuda::std::array<float, N>& sums, const cuda::std::array<float, N>& terms) {
#pragma unroll
  for (int i = 0; i < N; ++i) sums[i] = wanted ? sums[i] + terms[i] : sums[i];
}

template <size_t N>
__device__ inline cuda::std::array<float, N> shuffle_up(cuda::std::array<float, N> values, int distance) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = __shfl_up_sync(kAllLanes, values[i], distance);
  return values;
}

/// Extends `total`, the sum of a thread's rows since their last restart, over the lanes before it.
template <size_t N>
__device__ inline void scan_lanes(cuda::std::array<float, N>& total, const ColumnLanes& lanes) {
  const int lane = lane_index();
  const int reach = lane - highest_bit((lanes.restarting & ((2U << lane) - 1)) | 1);
  for (int distance = lanes.stride; distance < kWarpSize; distance *= 2) {
    add_if(distance <= reach, total, shuffle_up(total, distance));
  }
}

/// Turns each value into its running sum within the thread, and returns that of the last row within the warp.
template <typename Values>
__device__ inline auto scan_by_shuffles(Values& values, unsigned restarts, const ColumnLanes& lanes) {
  constexpr int kRows = cuda::std::tuple_size<Values>::value;
#pragma unroll
  for (int row = 1; row < kRows; ++row) add_if((restarts >> row & 1) == 0, values[row], values[row - 1]);
  auto total = values[kRows - 1];
  scan_lanes(total, lanes);
  return total;
}

/// The sum that enters a thread's rows, from that which enters the warp and each lane's result of `scan_lanes`.
template <size_t N>
__device__ inline cuda::std::array<float, N> entering_thread(const cuda::std::array<float, N>& entering_warp,
                                                             const cuda::std::array<float, N>& total,
                                                             const ColumnLanes& lanes) {
  auto entering = shuffle_up(total, lanes.stride);
  if (lanes.is_first()) entering = {};
  add_if(!lanes.restarted_earlier(), entering, entering_warp);
  return entering;
}

}  // namespace fusekit::scan
