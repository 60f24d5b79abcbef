// A block's shared memory, and the pipeline of operand stages in it.
#pragma once

#include <cutlass/arch/barrier.h>

#include "gemm/device/rank.cuh"

namespace fusekit::gemm {

using Barrier = cutlass::arch::ClusterTransactionBarrier;

/// The named barriers in use. The first two take a warpgroup's number on top.
enum BarrierId { kTurnBarrier = 0, kWarpgroupBarrier = 2, kSetupBarrier = 4 };

/// Where the TMA swizzle puts byte `offset` of a buffer with rows of `kRowBytes`.
template <int kRowBytes>
__device__ constexpr int swizzled(int offset) {
  static_assert(kRowBytes == 64 || kRowBytes == 128);
  return offset ^ ((offset >> 3) & (kRowBytes - kVectorBytes));
}

/// Followed by the stages (A, then B), and then by each crew's epilogue slots.
template <typename C>
struct alignas(1024) SharedMemory {
  Barrier full[kMaxStages];
  Barrier empty[kMaxStages];
  Barrier addend_full[2 * kWarpgroupWarps][kMaxSlots];
  Barrier sums_full[2 * kWarpgroupWarps];
  alignas(1024) float bias[C::kConsumers][256];

  __device__ std::byte* stage(int index) {
    static_assert(sizeof(SharedMemory) == C::kBookkeepingBytes && C::kStageBytes % 1024 == 0);
    return reinterpret_cast<std::byte*>(this + 1) + index * C::kStageBytes;
  }

  __device__ std::byte* slots(const GemmPlan& plan, int crew) {
    return stage(plan.stages) + crew * plan.slots * C::kPieceBytes;
  }
};

/// A consumer warp's end of the pipeline.
template <typename C>
class StageReader {
 public:
  __device__ StageReader(SharedMemory<C>& shared, const GemmPlan& plan)
      : shared_(shared), plan_(plan), blocks_(plan.choice.team()), first_rank_(Rank(plan.choice).team_start) {}

  /// Waits for the next stage and returns its index.
  __device__ int acquire() {
    const int stage = cursor_.stage;
    shared_.full[stage].wait(cursor_.phase);
    cursor_.advance(plan_.stages);
    return stage;
  }

  __device__ std::byte* data(int stage) const { return shared_.stage(stage); }

  __device__ void release(int stage) const {
    const uint32_t lane = threadIdx.x % kWarpSize;
    shared_.empty[stage].arrive(first_rank_ + lane, lane < blocks_);
  }

  /// Passes over the stages that the other warpgroup reads.
  __device__ void skip(Cursor distance) { cursor_.advance(plan_.stages, distance); }

 private:
  SharedMemory<C>& shared_;
  const GemmPlan& plan_;
  const uint32_t blocks_;  ///< that fill the stages, from `first_rank_` on
  const uint32_t first_rank_;
  Cursor cursor_;
};

}  // namespace fusekit::gemm
