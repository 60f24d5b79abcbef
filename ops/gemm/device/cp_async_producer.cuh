// The producer of operands in whole words that TMA cannot address. Three warps load the problem's b, beside a's
// producer thread, or all four warps load both operands.
#pragma once

#include "gemm/device/cp_async_loader.cuh"
#include "gemm/device/producer.cuh"

namespace fusekit::gemm {

/// Even rows are aligned twice as well as odd rows. So of three warps, the first takes both even quarters of b. Of
/// four, each takes odd and even quarters in turn, from one operand to the next.
template <typename C>
__device__ Quarters quarters_of_b(int warp) {
  if (C::kCpAsyncBoth) return {warp ^ 1};
  return warp <= 1 ? Quarters{0, 2} : Quarters{2 * warp - 3};
}

/// Whole warps call. If a has a producer thread, that thread releases the next kernel, and keeps the CTA alive for its
/// cluster.
template <typename C>
__device__ void produce_by_cp_async(const KernelParams& params, SharedMemory<C>& shared, int warp) {
  constexpr int kProducts = C::kTraits.products_side_by_side();
  constexpr int kBExtent = C::kTile.b_extent() / kProducts;
  const GemmPlan& plan = params.plan;
  const GemmProblem& problem = params.problem;
  const bool b_k_major = kProducts > 1 || (C::kSwapped ? plan.layout.a_k_major : plan.layout.b_k_major);
  CpAsyncLoader<C, 0, C::kM> a(problem.a, plan.layout.a_k_major, {warp});
  CpAsyncLoader<C, C::kSwapped ? 0 : C::kM, kBExtent> b(problem.b.transposed(), b_k_major, quarters_of_b<C>(warp));
  CpAsyncLoader<C, C::kM + kBExtent, kBExtent> second_b(problem.second_b.transposed(), b_k_major, {warp});
  const auto for_each_operand = [&](Origin origin, auto body) {
    if constexpr (C::kCpAsyncBoth) body(a, origin.m);
    body(b, output_corner<C>(origin).column);
    if constexpr (kProducts > 1) body(second_b, output_corner<C>(origin).column);
  };

  const Scheduler<C> scheduler(params);
  for_each_operand(scheduler.origin(scheduler.first_tile), [&](auto& loader, int start) {
    loader.seek(start, scheduler.first_k_tile);
    loader.prefetch();
  });
  wait_for_setup<C>(plan);
  params.overtakes ? ptx::pdl_acquire_without_wait() : ptx::pdl_wait();
  if (C::kCpAsyncBoth) ptx::pdl_launch_dependents();

  PipelineState state;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); tile = scheduler.after(tile)) {
    const Origin origin = scheduler.origin(tile);
    for_each_operand(origin, [&](auto& loader, int start) { loader.seek(start, scheduler.first_k_tile); });
#pragma unroll 1
    for (int k_tile = 0; k_tile < scheduler.k_tiles; ++k_tile) {
      shared.empty[state.stage].wait(state.phase ^ 1);
      for_each_operand(origin, [&](auto& loader, int) { loader.load(shared.stage(state.stage)); });
      cutlass::arch::cpasync_barrier_arrive_noinc(reinterpret_cast<uint64_t*>(&shared.full[state.stage]));
      state.advance(plan.stages);
    }
  }
  ptx::wait_for_copies();
}

}  // namespace fusekit::gemm
