// Sums over a row, in one order whatever the number of threads.
//
// A vector is added up from left to right, and each run of 32 vectors (a chunk) as a binary tree. Chunk c then goes
// into slot c % 16, in rising order, and the slots are added as a tree again. Every kernel and plan follows this, so
// a row's bits depend on neither the size of its batch nor its alignment.
#pragma once

#include "common/arithmetic.h"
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
