// A block's shared memory, and the pipeline of operand stages in it.
#pragma once

#include <cutlass/arch/barrier.h>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

using Barrier = cutlass::arch::ClusterTransactionBarrier;

/// The named barriers in use. The first two take a warpgroup's number on top.
enum BarrierId { kTurnBarrier = 0, kWarpgroupBarrier = 2, kConsumersBarrier = 4 };

/// Where the TMA swizzle puts byte `offset` of a buffer with rows of `kRowBytes`.
template <int kRowBytes>
__device__ constexpr int swizzled(int offset) {
  static_assert(kRowBytes == 64 || kRowBytes == 128);
  return offset ^ ((offset >> 3) & (kRowBytes - kVectorBytes));
}

/// Followed by the stages (A, then B), and then by each consumer warp's epilogue slots.
template <typename C>
struct alignas(1024) SharedMemory {
  Barrier full[kMaxStages];
  Barrier empty[kMaxStages];
  Barrier addend_full[2 * kWarpgroupWarps][kMaxSlots];
  float bias[C::kConsumers][256];

  __device__ std::byte* stage(int index) {
    static_assert(sizeof(SharedMemory) == C::kBookkeepingBytes && C::kStageBytes % 1024 == 0);
    return reinterpret_cast<std::byte*>(this + 1) + index * C::kStageBytes;
  }

  __device__ std::byte* slots(const GemmPlan& plan, int warp) {
    return stage(plan.stages) + warp * plan.slots * plan.slot_bytes;
  }

  /// For the whole block. A stage is empty once every warp that reads it has said so, in both blocks of a pair.
  __device__ void init_barriers(int multicast_blocks) {
    if (threadIdx.x < kMaxStages) {
      full[threadIdx.x].init(1);
      empty[threadIdx.x].init(C::kSharers * kWarpgroupWarps * multicast_blocks);
    } else if (const int index = threadIdx.x - kWarpSize; index >= 0 && index < 2 * kWarpgroupWarps * kMaxSlots) {
      addend_full[index / kMaxSlots][index % kMaxSlots].init(1);
    }
    cutlass::arch::fence_barrier_init();
  }
};

/// A position in the ring of stages.
struct Cursor {
  int stage = 0;
  uint32_t phase = 0;

  __device__ void advance(int stages) {
    if (++stage == stages) {
      stage = 0;
      phase ^= 1;
    }
  }

  __device__ void skip(unsigned steps, unsigned stages) {
    phase ^= (stage + steps) / stages % 2;
    stage = (stage + steps) % stages;
  }
};

/// A consumer warp's end of the pipeline.
template <typename C>
class StageReader {
 public:
  __device__ StageReader(SharedMemory<C>& shared, const GemmPlan& plan) : shared_(shared), plan_(plan) {}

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
    if (plan_.choice.multicasts()) {
      shared_.empty[stage].arrive(lane, lane < 2);
    } else if (lane == 0) {
      shared_.empty[stage].arrive();
    }
  }

  /// Passes over the stages that the other warpgroup reads.
  __device__ void skip(int steps) { cursor_.skip(steps, plan_.stages); }

 private:
  SharedMemory<C>& shared_;
  const GemmPlan& plan_;
  Cursor cursor_;
};

}  // namespace fusekit::gemm
