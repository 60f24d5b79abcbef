// Sums over a row, in one order whatever the number of threads.
//
// A vector is added up from left to right, and each run of 32 vectors (a chunk) as a binary tree. Chunk c then goes
// into slot c % 16, in rising order, and the slots are added as a tree again. A row of over 4096 vectors is cut into
// eight shares, each of which is summed in that way, and the shares are added in order. Every kernel and plan follows
// this order, so a row's bits depend on neither the size of its batch nor its alignment.
//
// A row is one threadIdx.y. A sum is an object, whose constructor does all that does not depend on the data. The whole
// CTA then calls the object with the sum of each of a thread's vectors, and every thread gets the total.
#pragma once

#include "common/arithmetic.h"
#include "common/ptx/opaque.cuh"
#include "common/vector.cuh"
#include "common/warp_sum.cuh"
#include "rms_norm/plan.h"

namespace fusekit {

inline constexpr int kSumSlots = NormPlan::kStreamingThreads / kWarpSize;

/// Shared memory for a CTA's chunk sums, with each row's padded to whole rounds of the slots. A sum has only one
/// barrier, so consecutive sums must use different ChunkSums.
struct alignas(kVectorBytes) ChunkSums {
  float values[NormBackwardPlan::kMaxThreads / kWarpSize * kSumSlots];
};

template <size_t N>
__device__ inline float sum_in_order(const Floats<N>& values) {
  float total = values[0];
#pragma unroll
  for (int i = 1; i < N; ++i) total += values[i];
  return total;
}

/// The sums of one row's chunks, in shared memory.
template <int kMostChunks>
class RowChunks {
 public:
  /// Zeros follow the `count` sums, up to `padded` at least; each thread writes one zero at most. If `padded` is a
  /// constant, `total` takes no branch.
  __device__ RowChunks(ChunkSums& scratch, int count, int padded)
      : padded_(kOneRound ? kMostChunks : round_up(padded, kSumSlots)), first_(scratch.values + threadIdx.y * padded_) {
    if (threadIdx.x < padded_ - count) first_[count + threadIdx.x] = 0.0f;
    read_ = computed_now_shared(first_ + (kOneRound ? 0 : threadIdx.x % kQuarter * kQuarter));
  }

  __device__ float* at(int chunk) const { return first_ + chunk; }

  /// A thread adds up a single round by itself, and otherwise a quarter of the slots.
  __device__ float total() const {
    if constexpr (kOneRound) {
      return sum_as_tree(unpack(load_packed<kMostChunks>(read_)));
    } else {
      Floats<kQuarter> slots = unpack(load_packed<kQuarter>(read_));
#pragma unroll
      for (int first = kSumSlots; first < kMostChunks; first += kSumSlots) {
        if (first >= padded_) break;
        const Floats<kQuarter> more = unpack(load_packed<kQuarter>(read_ + first));
#pragma unroll
        for (int i = 0; i < kQuarter; ++i) slots[i] += more[i];
      }
      return climb<1, kSumSlots / kQuarter>(sum_as_tree(slots));
    }
  }

 private:
  static constexpr bool kOneRound = kMostChunks <= kSumSlots;
  static constexpr int kQuarter = kSumSlots / 4;

  const int padded_;
  float* const first_;
  const float* read_;
};

/// The sum over a row of at most one chunk.
struct WarpSum {
  static constexpr int kVectors = 1;

  __device__ explicit WarpSum(ChunkSums&) {}
  __device__ float operator()(Floats<1> parts) const { return sum_over_lanes(parts[0], blockDim.x); }
};

/// The sum over a row of whole warps, up to `kMostThreads`.
template <int kThreadVectors, int kMostThreads>
class CtaSum {
 public:
  static constexpr int kVectors = kThreadVectors;

  __device__ explicit CtaSum(ChunkSums& scratch)
      : chunks_(scratch, warps() * kVectors, warps() * kVectors),
        own_(computed_now_shared(chunks_.at(threadIdx.x % kVectors * warps() + threadIdx.x / kWarpSize))) {}

  __device__ float operator()(Floats<kVectors> parts) const {
    contribute(parts);
    __syncthreads();
    return total();
  }

  // The halves of a sum, for sums that share the barrier between them.
  __device__ void contribute(Floats<kVectors> parts) const { *own_ = sum_over_warp(parts); }
  __device__ float total() const { return chunks_.total(); }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }

  const RowChunks<kVectors * kMostThreads / kWarpSize> chunks_;
  float* const own_;
};

/// The sum over a row that is in the registers of up to `kMostThreads`.
template <int kMostThreads, size_t kVectors>
__device__ inline float sum_over_row(Floats<kVectors> parts, ChunkSums& scratch) {
  if (kVectors == 1 && blockDim.x <= kWarpSize) return WarpSum(scratch)({parts[0]});
  return CtaSum<kVectors, kMostThreads>(scratch)(parts);
}

/// Two such sums for one barrier. `scratch` has a ChunkSums for each.
template <int kMostThreads, size_t kVectors>
__device__ inline float2 two_sums_over_row(Floats<kVectors> first, Floats<kVectors> second, ChunkSums* scratch) {
  if (kVectors == 1 && blockDim.x <= kWarpSize) {
    return {sum_over_lanes(first[0], blockDim.x), sum_over_lanes(second[0], blockDim.x)};
  }
  const CtaSum<kVectors, kMostThreads> first_sum(scratch[0]), second_sum(scratch[1]);
  first_sum.contribute(first);
  second_sum.contribute(second);
  __syncthreads();
  return {first_sum.total(), second_sum.total()};
}

}  // namespace fusekit
