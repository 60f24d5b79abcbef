// A consumer warpgroup: for each of its tiles, the main loop and then the epilogue.
//
// The epilogue goes over all of the sums once for each of its phases. Every run-time choice is then one branch a tile,
// and what it selects is straight code; a branch a piece costs more than the piece's arithmetic. A block's first tile
// runs from a cold instruction cache, where each jump costs over 100 cycles, so one jump skips several phases.
#pragma once

#include "activation/formulas.cuh"
#include "gemm/device/addend.cuh"
#include "gemm/device/main_loop.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/split_k.cuh"
#include "gemm/device/staging.cuh"

namespace fusekit::gemm {

template <typename C>
__device__ void consume(const KernelParams& params, SharedMemory<C>& shared, int consumer) {
  using cutlass::arch::NamedBarrier;
  constexpr int kBothConsumers = 2 * kWarpgroupThreads;
  const GemmPlan& plan = params.plan;
  const GemmProblem& problem = params.problem;
  const Scheduler<C> scheduler(params);
  const int first_row = C::kPingPong ? 0 : consumer * C::kWarpgroupM;
  StageReader<C> reader(shared, plan);
  Staging<C> staging(plan, shared, consumer);
  const SplitK<C> split(shared, plan.choice, scheduler, staging.warp);
  Addend<C> addend(params, shared, staging, split.owns());

  int tile = scheduler.first_tile;
  const auto leave_tile_to_other = [&] {
    tile = scheduler.after(tile);
    reader.skip(params.order.tile_advance);
  };
  if (C::kPingPong && consumer == 1) leave_tile_to_other();

  while (scheduler.exists(tile)) {
    const Origin origin = scheduler.origin(tile);
    staging.corner = position<C>(origin.m + first_row, origin.n);
    addend.begin();
    // In ping-pong the warpgroups take turns at the tensor cores. That also keeps each from waiting on a stage more
    // than one lap ahead, which a barrier's single phase bit could not tell from a stage that is ready.
    if (C::kPingPong && tile != scheduler.first_tile) NamedBarrier::sync(kBothConsumers, kTurnBarrier + consumer);
    tile = scheduler.after(tile);

    typename C::Accumulators sums;
    RowSums<C> row_sums(params, origin, first_row);
    MainLoop<C>(reader, row_sums, first_row, scheduler.steps).run(sums, plan.layout, [&](int step) {
      const bool last = step == scheduler.steps - 1;
      if (C::kPingPong && last && scheduler.exists(tile))
        NamedBarrier::arrive(kBothConsumers, kTurnBarrier + 1 - consumer);
      if (C::kTile.can_lag() && params.order.lags && step == scheduler.steps - 1 - consumer * kLag) {
        consumer == 0 ? NamedBarrier::arrive(kBothConsumers, kTurnBarrier)
                      : NamedBarrier::sync(kBothConsumers, kTurnBarrier);
      }
      addend.during(step);
    });

    if (C::kPingPong || params.phases.any) {  // ping-pong hides the jumps, and would spill with this one
      if (params.phases.adding_up) {
        split.reduce(sums, row_sums);
        if (!split.owns()) break;
        if (row_sums.any()) row_sums.store(origin);
      }
      addend.add_to(sums);
      if (params.phases.beyond_relu) {
        if (problem.preactivation.data != nullptr) staging.store(sums, problem.preactivation, params.preactivation);
        if (problem.activation != Activation::Relu) activate<Accuracy::Fast>(problem.activation, sums);
      }
      if (problem.activation == Activation::Relu) activate<Accuracy::Fast>(Activation::Relu, sums);
    }
    staging.store(sums, problem.out, params.out);
    if (C::kPingPong) leave_tile_to_other();
  }

  cute::tma_store_wait<0>();  // shared memory must outlive the stores that read it
}

}  // namespace fusekit::gemm
