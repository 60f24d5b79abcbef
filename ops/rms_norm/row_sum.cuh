// Sums over a row, in one order whatever the number of threads.
//
// A vector is added up from left to right, and each run of 32 vectors (a chunk) as a binary tree. Chunk c then goes
// into slot c % 16, in rising order, and the slots are added as a tree again. Every kernel and plan follows this, so
// a row's bits depend on neither the size of its batch nor its alignment.
#pragma once

#include "common/arithmetic.h"
#include "common/ptx/dependent_launch.cuh"
#include "common/vector.cuh"
#include "rms_norm/plan.h"

namespace fusekit {

inline constexpr int kSumSlots = NormPlan::kStreamingThreads / kWarpSize;

/// Room for each chunk of a block.
using ChunkSums = float[NormPlan::kMaxVectors * NormPlan::kMaxThreads / kWarpSize];

template <size_t N>
__device__ inline float dot(const Floats<N>& a, const Floats<N>& b) {
  float total = 0.0f;
#pragma unroll
  for (int i = 0; i < N; ++i) total = fmaf(a[i], b[i], total);
  return total;
}

/// The sum over aligned groups of `lanes` threads, or over the warp if that is smaller.
__device__ inline float sum_over_lanes(float value, int lanes) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const float other = __shfl_xor_sync(~0U, value, distance);
    if (distance < lanes) value += other;
  }
  return value;
}

/// In the order of `sum_over_lanes`.
template <size_t N>
__device__ inline float sum_as_tree(Floats<N> values) {
#pragma unroll
  for (int distance = 1; distance < N; distance *= 2) {
#pragma unroll
    for (int i = 0; i < N; i += 2 * distance) values[i] += values[i + distance];
  }
  return values[0];
}

/// From the sums of the chunks that each warp holds to that of the row (one threadIdx.y), for all of its threads.
/// The whole block must call. There is one barrier, so consecutive calls must use different `scratch`.
template <size_t kVectors>
__device__ inline float sum_over_chunks(const Floats<kVectors>& chunks, float* scratch) {
  if (kVectors == 1 && blockDim.x <= kWarpSize) return chunks[0];
  const int warps = blockDim.x / kWarpSize;
  scratch += threadIdx.y * warps * kVectors;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    if (threadIdx.x % kWarpSize == 0) scratch[v * warps + threadIdx.x / kWarpSize] = chunks[v];
  }
  __syncthreads();
  float slot = 0.0f;
#pragma unroll
  for (int first = 0; first < kVectors * kWarpSize; first += kSumSlots) {
    const int chunk = first + threadIdx.x % kSumSlots;
    slot += chunk < warps * kVectors ? scratch[chunk] : 0.0f;
  }
  return sum_over_lanes(slot, kSumSlots);
}

/// For a row in registers: `parts` holds the sum of each of the thread's vectors.
template <size_t kVectors>
__device__ inline float sum_over_row(Floats<kVectors> parts, float* scratch) {
#pragma unroll
  for (float& part : parts) part = sum_over_lanes(part, kVectors > 1 ? kWarpSize : blockDim.x);
  return sum_over_chunks(parts, scratch);
}

/// The same for one use by a block, with less latency: all that does not depend on the data is done on construction,
/// and a thread adds up the slots, or four of them, itself.
template <size_t kVectors>
class QuickRowSum {
 public:
  __device__ QuickRowSum() {
    __shared__ float4 scratch[sizeof(ChunkSums) / sizeof(float4)];
    const int lane = threadIdx.x % kWarpSize;
    const int chunks = warps() * kVectors;
    const int padded = round_up(chunks, kSumSlots);
    float* const slots = reinterpret_cast<float*>(scratch) + threadIdx.y * padded;
    if (!within_warp() && threadIdx.x < padded - chunks) slots[chunks + lane] = 0.0f;
    own_ = computed_now(static_cast<unsigned>(__cvta_generic_to_shared(slots + threadIdx.x / kWarpSize)));
    read_ = computed_now(static_cast<unsigned>(__cvta_generic_to_shared(slots + (in_one_read() ? 0 : lane % 4 * 4))));
  }

  /// The whole block must call.
  __device__ float operator()(Floats<kVectors> parts) const {
#pragma unroll
    for (float& part : parts) part = sum_over_lanes(part, kVectors > 1 ? kWarpSize : blockDim.x);
    if (within_warp()) return parts[0];
#pragma unroll
    for (int v = 0; v < kVectors; ++v) static_cast<float*>(__cvta_shared_to_generic(own_))[v * warps()] = parts[v];
    __syncthreads();
    const auto* const read = static_cast<const float*>(__cvta_shared_to_generic(read_));
    if (in_one_read()) return sum_as_tree(unpack(load_packed<kSumSlots>(read)));
    Floats<4> slots = unpack(load_packed<4>(read));
#pragma unroll
    for (int first = kSumSlots; first < kVectors * kWarpSize; first += kSumSlots) {
      if (first >= warps() * kVectors) continue;
      const Floats<4> more = unpack(load_packed<4>(read + first));
#pragma unroll
      for (int i = 0; i < 4; ++i) slots[i] += more[i];
    }
    return sum_over_lanes(sum_as_tree(slots), kSumSlots / 4);
  }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }
  __device__ static bool within_warp() { return kVectors == 1 && blockDim.x <= kWarpSize; }
  __device__ static bool in_one_read() { return kVectors == 1 && warps() <= kSumSlots; }

  unsigned own_;  ///< addresses in shared memory
  unsigned read_;
};

/// For a row in memory: `part(column)` gives the sum of the vector there, or 0 past the end. Each warp is one slot.
template <int N, typename Part>
__device__ inline float sum_over_streamed_row(int64_t width, float* scratch, Part&& part) {
  Floats<1> slot{};
  for (int64_t first = 0; first < width; first += blockDim.x * N) {
    slot[0] += sum_over_lanes(part(first + threadIdx.x * N), blockDim.x);
  }
  return sum_over_chunks(slot, scratch);
}

}  // namespace fusekit
