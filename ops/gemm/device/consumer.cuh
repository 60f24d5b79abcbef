// A consumer warpgroup: for each of its tiles, the mainloop and then the epilogue.
//
// The epilogue goes over all accumulators once for each of its phases. Every run-time choice is then one branch a tile,
// followed by straight code; a branch for each subtile would cost more than the subtile's arithmetic. A CTA's first
// tile runs from a cold instruction cache, where each jump costs over 100 cycles, so one jump skips several phases.
#pragma once

#include "activation/formulas.cuh"
#include "gemm/device/addend.cuh"
#include "gemm/device/mainloop.cuh"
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
    // In ping-pong the order barrier makes the warpgroups take turns at the tensor cores. The barrier also keeps a
    // warpgroup from waiting on a stage more than one lap ahead, which an mbarrier's single phase bit could not tell
    // from a stage that is ready.
    if (C::kPingPong && tile != scheduler.first_tile) NamedBarrier::sync(kBothConsumers, kOrderBarrier + consumer);
    tile = scheduler.after(tile);

    typename C::Accumulators acc;
    RowSums<C> row_sums(params, origin, first_row);
    Mainloop<C>(reader, row_sums, first_row, scheduler.k_tiles).run(acc, plan.layout, [&](int k_tile) {
      const bool last = k_tile == scheduler.k_tiles - 1;
      if (C::kPingPong && last && scheduler.exists(tile))
        NamedBarrier::arrive(kBothConsumers, kOrderBarrier + 1 - consumer);
      if (C::kTile.can_stagger() && params.order.staggers && k_tile == scheduler.k_tiles - 1 - consumer * kStagger) {
        consumer == 0 ? NamedBarrier::arrive(kBothConsumers, kOrderBarrier)
                      : NamedBarrier::sync(kBothConsumers, kOrderBarrier);
      }
      addend.during(k_tile);
    });

    if (C::kPingPong ||
        params.phases
            .any) {  // in ping-pong the other mainloop hides the jumps, and this branch would make the kernel spill
      if (params.phases.adding_up) {
        split.reduce(acc, row_sums);
        if (!split.owns()) break;
        if (row_sums.any()) row_sums.store(origin);
      }
      addend.add_to(acc);
      if (params.phases.beyond_relu) {
        if (problem.preactivation.data != nullptr) staging.store(acc, problem.preactivation, params.preactivation);
        if (problem.activation != Activation::Relu) activate<Accuracy::Fast>(problem.activation, acc);
      }
      if (problem.activation == Activation::Relu) activate<Accuracy::Fast>(Activation::Relu, acc);
    }
    staging.store(acc, problem.out, params.out);
    if (C::kPingPong) leave_tile_to_other();
  }

  cute::tma_store_wait<0>();  // shared memory must outlive the stores that read it
}

}  // namespace fusekit::gemm
