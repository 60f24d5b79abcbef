// A CTA's shared memory, and the pipeline of operand stages.
#pragma once

#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

using Barrier = cutlass::arch::ClusterTransactionBarrier;

/// The named barriers in use. A warpgroup adds its number to kOrderBarrier and to kWarpgroupBarrier.
enum BarrierId { kOrderBarrier = 0, kWarpgroupBarrier = 2, kSetupBarrier = 4, kRealignBarrier = 5 };

/// Where the TMA swizzle puts byte `offset` of a buffer with rows of `kRowBytes`.
template <int kRowBytes>
__device__ constexpr int swizzled(int offset) {
  static_assert(kRowBytes == 64 || kRowBytes == 128);
  return offset ^ ((offset >> 3) & (kRowBytes - kVectorBytes));
}

/// The start of shared memory. The mainloop's stages follow (A, then B), and then each store group's epilogue stages.
template <typename C>
struct alignas(1024) SharedMemory {
  Barrier full[kMaxStages];
  Barrier empty[kMaxStages];
  Barrier input_full[2 * kWarpgroupWarps][kMaxEpilogueStages];
  Barrier reduction_full[2 * kWarpgroupWarps];
  alignas(1024) float input_row[C::kConsumers][256];

  __device__ std::byte* stage(int index) {
    static_assert(sizeof(SharedMemory) == C::kBookkeepingBytes && C::kStageBytes % 1024 == 0);
    return reinterpret_cast<std::byte*>(this + 1) + index * C::kStageBytes;
  }

  __device__ std::byte* epilogue_stages(const GemmPlan& plan, int store_group) {
    static_assert(InputTile<C>::kStageBytes == OutputTile<C>::kStageBytes ||
                  C::kTraits.inputs[0] == InputShape::Absent);
    return stage(plan.stages) + store_group * plan.epilogue_stages * OutputTile<C>::kStageBytes;
  }
};

/// A consumer warp's end of the pipeline.
template <typename C>
class StageReader {
 public:
  __device__ StageReader(SharedMemory<C>& shared, const GemmPlan& plan)
      : shared_(shared),
        plan_(plan),
        ctas_(plan.choice.multicast_size()),
        first_rank_(Rank(plan.choice, cute::block_rank_in_cluster()).multicast_group_start) {}

  __device__ bool next_is_full() const { return shared_.full[state_.stage].test_wait(state_.phase); }

  __device__ void wait_for_next() const { shared_.full[state_.stage].wait(state_.phase); }

  /// Returns the index of the next stage, which must be full.
  __device__ int take_next() {
    const int stage = state_.stage;
    state_.advance(plan_.stages);
    return stage;
  }

  __device__ std::byte* data(int stage) const { return shared_.stage(stage); }

  /// A thread that has realigned lines must release its own stores.
  __device__ void release(int stage) const {
    if (C::kRealigns) return shared_.empty[stage].arrive();
    const uint32_t lane = threadIdx.x % kWarpSize;
    shared_.empty[stage].arrive(first_rank_ + lane, lane < ctas_);
  }

  /// Passes over the stages that the other warpgroup reads.
  __device__ void skip(PipelineState distance) { state_.advance(plan_.stages, distance); }

 private:
  SharedMemory<C>& shared_;
  const GemmPlan& plan_;
  const uint32_t ctas_;  ///< the CTAs that fill the stages, from `first_rank_` on
  const uint32_t first_rank_;
  PipelineState state_;
};

}  // namespace fusekit::gemm
