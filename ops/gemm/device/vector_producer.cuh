// The producer of a kernel that loads both operands by cp.async, where rows start on any element.
#pragma once

#include "gemm/device/scheduler.cuh"
#include "gemm/device/setup.cuh"
#include "gemm/device/vector_loader.cuh"

namespace fusekit::gemm {

/// The whole warpgroup calls.
template <typename C>
__device__ void produce_vectors(const KernelParams& params, SharedMemory<C>& shared) {
  constexpr int kProducts = C::kTraits.products_side_by_side();
  constexpr int kBExtent = C::kN / kProducts;
  const GemmPlan& plan = params.plan;
  const GemmProblem& problem = params.problem;
  const Scheduler<C> scheduler(params);
  VectorLoader<C, 0, C::kM> a(problem.a, plan.layout.a_k_major);
  VectorLoader<C, C::kM, kBExtent> b(problem.b.transposed(), kProducts > 1 || plan.layout.b_k_major);
  VectorLoader<C, C::kM + kBExtent, kBExtent> second_b(problem.second_b.transposed(), true);
  const auto for_each_loader = [&](auto body) {
    body(a);
    body(b);
    if constexpr (kProducts > 1) body(second_b);
  };
  const auto seek = [&](int tile) {
    const Origin origin = scheduler.origin(tile);
    a.seek(origin.m, scheduler.first_k_tile);
    b.seek(output_corner<C>(origin).column, scheduler.first_k_tile);
    second_b.seek(output_corner<C>(origin).column, scheduler.first_k_tile);
  };

  seek(scheduler.first_tile);
  for_each_loader([](auto& loader) { loader.prefetch(); });
  wait_for_setup<C>(plan);
  params.overtakes ? ptx::pdl_acquire_without_wait() : ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  // After each of these k-tiles, K has room for a whole vector.
  const int inner_k_tiles = (static_cast<int>(problem.k()) - kVectorLength<typename C::T>) / C::kK;
  PipelineState state;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); seek(tile = scheduler.after(tile))) {
#pragma unroll 1
    for (int k_tile = 0; k_tile < scheduler.k_tiles; ++k_tile) {
      const bool near_end_of_k = scheduler.first_k_tile + k_tile >= inner_k_tiles;
      std::byte* const stage = shared.stage(state.stage);
      shared.empty[state.stage].wait(state.phase ^ 1);
      for_each_loader([&](auto& loader) { loader.load(stage, near_end_of_k); });
      if (near_end_of_k) for_each_loader([&](auto& loader) { loader.load_row_ends(stage); });
      // The first arrival waits for this thread's copies, and the second releases its plain stores.
      cutlass::arch::cpasync_barrier_arrive_noinc(reinterpret_cast<uint64_t*>(&shared.full[state.stage]));
      shared.full[state.stage].arrive();
      for_each_loader([](auto& loader) { loader.advance(); });
      state.advance(plan.stages);
    }
  }
  ptx::wait_for_copies();
}

}  // namespace fusekit::gemm
