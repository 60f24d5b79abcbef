// A consumer warpgroup: for each of its tiles, the mainloop and then the epilogue.
#pragma once

#include "gemm/device/elementwise_epilogue.cuh"
#include "gemm/device/epilogue.cuh"
#include "gemm/device/mainloop.cuh"
#include "gemm/device/partial_tile.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/split_k.cuh"
#include "gemm/device/staging.cuh"

namespace fusekit::gemm {

template <typename C>
__device__ void consume(const KernelParams& params, SharedMemory<C>& shared, int consumer) {
  using cutlass::arch::NamedBarrier;
  constexpr int kBothConsumers = 2 * kWarpgroupThreads;
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(params);
  const int first_row = C::kPingPong ? 0 : consumer * C::kWarpgroupStride;
  StageReader<C> reader(shared, plan);
  // Inputs and outputs share the epilogue stages, but may differ in their dtype, and so in their subtiles.
  const Lane lane = this_lane();
  Staging<InputTile<C>> input_staging(plan, shared, consumer, lane);
  Staging<OutputTile<C>> staging(plan, shared, consumer, lane);
  const SplitK<C> split(shared, plan.choice, scheduler, staging.warp);
  std::conditional_t<C::kTraits.elementwise, ElementwiseEpilogue<C>, Epilogue<C>> epilogue(
      params, shared, input_staging, staging, split.owns());

  int tile = scheduler.first_tile;
  const auto leave_tile_to_other = [&] {
    tile = scheduler.after(tile);
    reader.skip(scheduler.tile_advance());
  };
  if (C::kPingPong && consumer == 1) leave_tile_to_other();

  while (scheduler.exists(tile)) {
    const Origin origin = scheduler.origin(tile);
    input_staging.corner = staging.corner = output_corner<C>(origin) + OutputTile<C>::map().position(first_row, 0);
    epilogue.begin(scheduler.input_k_tile());
    // In ping-pong the order barrier makes the warpgroups take turns at the tensor cores. The barrier also keeps a
    // warpgroup from waiting on a stage more than one lap ahead, which an mbarrier's single phase bit could not tell
    // from a stage that is ready.
    if (C::kPingPong && tile != scheduler.first_tile) NamedBarrier::sync(kBothConsumers, kOrderBarrier + consumer);
    tile = scheduler.after(tile);

    typename C::Accumulators acc;
    RowSums<C> row_sums(params, origin, first_row);
    const int first_order_k_tile = scheduler.k_tiles - 1 - (C::kTile.can_stagger() ? kStagger : 0);
    const int first_event = min(scheduler.input_k_tile(), first_order_k_tile);
    Mainloop<C> mainloop(reader, {params, origin}, row_sums, first_row, scheduler.k_tiles, first_event);
    mainloop.run(acc, plan.layout, [&](int k_tile) {
      const bool last = k_tile == scheduler.k_tiles - 1;
      if (C::kPingPong && last && scheduler.exists(tile))
        NamedBarrier::arrive(kBothConsumers, kOrderBarrier + 1 - consumer);
      if (C::kTile.can_stagger() && scheduler.staggers() && k_tile == scheduler.k_tiles - 1 - consumer * kStagger) {
        consumer == 0 ? NamedBarrier::arrive(kBothConsumers, kOrderBarrier)
                      : NamedBarrier::sync(kBothConsumers, kOrderBarrier);
      }
      epilogue.during(k_tile);
    });

    // In ping-pong the other warpgroup's mainloop hides the jumps, and the test of `any` would make the kernel spill.
    if (C::kPingPong || params.phases.any) {
      if (params.phases.reductions) {
        if constexpr (C::kCanSplit && !C::kTraits.hopper_only) {
          if (plan.slices > 1) {
            store_partial_tile(acc, params, staging);
            break;
          }
        }
        split.reduce(acc, row_sums);
        if (!split.owns()) break;
        if (row_sums.any()) row_sums.store(origin);
      }
      epilogue.apply(acc);
    }
    epilogue.finish(acc);
    if (C::kPingPong) leave_tile_to_other();
  }

  cute::tma_store_wait<0>();  // shared memory must outlive the stores that read it
}

}  // namespace fusekit::gemm
