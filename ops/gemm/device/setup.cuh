// How a CTA gets going. A short GEMM's time depends on how soon its first loads leave, so two spare warps set up
// the pipeline while the producers work out their first tile.
#pragma once

#include <cute/arch/copy_sm90_desc.hpp>

#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

/// Spare warp 0 sets up the full barriers, and spare warp 1 the empty barriers. A stage is full after every producer
/// thread, and empty after every warp that reads the stage, in all CTAs of a multicast group. Where lines are
/// realigned, a producer thread arrives twice, and every consumer thread once.
template <typename C>
__device__ void set_up_pipeline(const KernelParams& params, SharedMemory<C>& shared, int spare) {
  constexpr EpilogueTraits kTraits = C::kTraits;
  const GemmPlan& plan = params.plan;
  if (cute::elect_one_sync()) {
    const bool b_by_cp_async = C::kCanCpAsyncB && plan.layout.uses_cp_async();
    if constexpr (!C::kCpAsyncBoth) {
      const bool of_a = b_by_cp_async ? !C::kSwapped : spare == 0;
      cute::prefetch_tma_descriptor(of_a ? &params.a : &params.b);
      if (kTraits.products == Products::SideBySide && spare == 1) cute::prefetch_tma_descriptor(&params.second_b);
    }
    Barrier* const barriers = spare == 0 ? shared.full : shared.empty;
    const int b_producers = b_by_cp_async ? kWarpgroupThreads - kWarpSize : 1;
    const int producers = C::kCpAsyncBoth ? kWarpgroupThreads : 1 + b_producers;
    int arrivals = spare == 0 ? producers : C::kMathWarpgroups * kWarpgroupWarps * plan.choice.multicast_size();
    if (C::kRealigns) arrivals = (spare == 0 ? 2 : C::kMathWarpgroups) * kWarpgroupThreads;
#pragma unroll
    for (int stage = 0; stage < C::kMostStages; ++stage) barriers[stage].init(arrivals);
    cutlass::arch::fence_barrier_init();
    if (spare == 0 && plan.layout.tiled_output && (!C::kTraits.hopper_only || params.problem.out().data != nullptr))
      cute::prefetch_tma_descriptor(&params.outputs[0]);
#pragma unroll
    for (int i = 0; i < kMaxEpilogueInputs; ++i) {
      if (spare == 1 && kTraits.is_matrix(i) && plan.layout.inputs[i] == InputLoad::Tma) {
        cute::prefetch_tma_descriptor(&params.inputs[i]);
      }
    }
  }
  __syncwarp();
}

/// Every warp calls this function as soon as the warp has no more to set up for the others.
__device__ inline void finish_setup(const GemmPlan& plan) {
  if (plan.choice.multicasts()) cute::cluster_arrive_relaxed();
}

/// Every warp calls this function before the warp touches the pipeline.
template <typename C>
__device__ void wait_for_setup(const GemmPlan& plan) {
  if (plan.choice.multicasts()) return cute::cluster_wait();
  // Each role comes here by its own code, which an aligned barrier of the whole CTA does not allow.
  cutlass::arch::NamedBarrier(C::kThreads, kSetupBarrier).arrive_and_wait_unaligned();
}

}  // namespace fusekit::gemm
