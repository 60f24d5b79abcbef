// The scan algorithm: a thread adds up its own rows, and shuffles bring in the rows of the lanes before it.
// A segment head drops the earlier terms by a select. Subtracting those terms would let in their rounding error, or a
// NaN.
#pragma once

#include "common/arithmetic.h"
#include "common/vector.cuh"

namespace fusekit::scan {

/// A CTA's dynamic shared memory.
__device__ inline char* shared_memory() {
  extern __shared__ uint4 vectors[];
  return reinterpret_cast<char*>(vectors);
}

inline constexpr unsigned kAllLanes = 0xffffffffU;

/// A thread's consecutive rows of a tile, in the order of summing.
template <int kRows, int kColumns>
using Patch = std::array<Floats<kColumns>, kRows>;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// The lanes of a warp that hold the same columns as this lane. Higher lanes hold later rows.
struct ColumnLanes {
  unsigned all;
  int stride;
  unsigned with_heads;  ///< the lanes with a segment head among their rows

  __device__ ColumnLanes(unsigned lanes, int lane_stride, unsigned with_heads_in_warp)
      : all(lanes), stride(lane_stride), with_heads(with_heads_in_warp & lanes) {}

  __device__ bool is_first() const { return (all & earlier()) == 0; }
  __device__ bool is_last() const { return all >> lane_index() == 1; }
  __device__ bool head_earlier() const { return (with_heads & earlier()) != 0; }

 private:
  __device__ static unsigned earlier() { return (1U << lane_index()) - 1; }
};

__device__ inline int highest_bit(unsigned bits) { return 31 - __clz(static_cast<int>(bits)); }

/// Whether none of a thread's rows up to and including `row` is a segment head.
__device__ inline bool open_at(unsigned head_flags, int row) { return (head_flags & ((2U << row) - 1)) == 0; }

template <size_t N>
__device__ inline void add_if(bool wanted, std::array<float, N>& sums, const std::array<float, N>& terms) {
#pragma unroll
  for (int i = 0; i < N; ++i) sums[i] = wanted ? sums[i] + terms[i] : sums[i];
}

template <size_t N>
__device__ inline std::array<float, N> shuffle_up(std::array<float, N> values, int distance) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = __shfl_up_sync(kAllLanes, values[i], distance);
  return values;
}

/// Extends `total`, the sum of a thread's rows since their last segment head, over the earlier lanes.
template <size_t N>
__device__ inline void scan_lanes(std::array<float, N>& total, const ColumnLanes& lanes) {
  const int lane = lane_index();
  const int reach = lane - highest_bit((lanes.with_heads & ((2U << lane) - 1)) | 1);
  for (int distance = lanes.stride; distance < kWarpSize; distance *= 2) {
    add_if(distance <= reach, total, shuffle_up(total, distance));
  }
}

/// Turns each value into its running sum within the thread, and returns the last row's running sum within the warp.
template <typename Values>
__device__ inline auto scan_by_shuffles(Values& values, unsigned head_flags, const ColumnLanes& lanes) {
  constexpr int kRows = std::tuple_size<Values>::value;
#pragma unroll
  for (int row = 1; row < kRows; ++row) add_if((head_flags >> row & 1) == 0, values[row], values[row - 1]);
  auto total = values[kRows - 1];
  scan_lanes(total, lanes);
  return total;
}

/// A thread's carry-in (its exclusive prefix), from the warp's carry-in and each lane's result of `scan_lanes`.
template <size_t N>
__device__ inline std::array<float, N> thread_carry_in(const std::array<float, N>& warp_carry_in,
                                                       const std::array<float, N>& total, const ColumnLanes& lanes) {
  auto carry_in = shuffle_up(total, lanes.stride);
  if (lanes.is_first()) carry_in = {};
  add_if(!lanes.head_earlier(), carry_in, warp_carry_in);
  return carry_in;
}

}  // namespace fusekit::scan
