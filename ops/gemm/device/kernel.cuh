// out = activation(A @ B + addend) on Hopper's tensor cores.
//
// Blocks are persistent and warp-specialised. One producer thread fills a ring of shared-memory stages by TMA, and
// runs ahead into the next tile. One or two consumer warpgroups multiply the stages with wgmma into registers, and
// then apply the epilogue. A cluster either shares an operand by multicast, or splits K.
#pragma once

#include <cutlass/arch/reg_reconfig.h>

#include "common/launch.cuh"
#include "gemm/device/epilogue.cuh"
#include "gemm/device/main_loop.cuh"
#include "gemm/device/producer.cuh"

namespace fusekit::gemm {

template <typename C>
__device__ void consume(const KernelParams& params, SharedMemory<C>& shared, int consumer) {
  using cutlass::arch::NamedBarrier;
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(plan);
  const int first_row = C::kPingPong ? 0 : consumer * C::kWarpgroupM;
  StageReader<C> reader(shared, plan);
  Epilogue<C> epilogue(params, shared, scheduler.rank, consumer);

  unsigned tile = scheduler.first_tile;
  const auto leave_tile_to_other = [&] {
    tile = scheduler.after(tile);
    reader.skip(scheduler.steps);
  };
  if (C::kPingPong && consumer == 1) leave_tile_to_other();
  if (!params.independent) ptx::wait_for_prior_kernel();

  while (scheduler.exists(tile)) {
    const Origin origin = scheduler.origin(tile);
    epilogue.prepare(position<C>(origin.m + first_row, origin.n));
    // In ping-pong the warpgroups take turns at the tensor cores. That also keeps each from waiting on a stage more
    // than one lap ahead, which a barrier's single phase bit could not tell from a stage that is ready.
    if (C::kPingPong && tile != scheduler.first_tile)
      NamedBarrier::sync(2 * kWarpgroupThreads, kTurnBarrier + consumer);
    tile = scheduler.after(tile);

    typename C::Accumulators sums;
    MainLoop<C>(reader, first_row, scheduler.steps).run(sums, plan.layout, [&] {
      if (C::kPingPong && scheduler.exists(tile))
        NamedBarrier::arrive(2 * kWarpgroupThreads, kTurnBarrier + 1 - consumer);
    });
    epilogue.run(sums);
    if (C::kPingPong) leave_tile_to_other();
  }

  // No block may leave while another can still signal its barriers or read its sums.
  if (plan.choice.cluster() > 1) cute::cluster_sync();
  epilogue.finish();
  // Later kernels wait for this one alone, so it must not end before the one that it overtook.
  if (params.independent && blockIdx.x == 0) ptx::wait_for_prior_kernel();
}

template <typename C>
__global__ void __launch_bounds__(C::kThreads, 1) kernel(const __grid_constant__ KernelParams params) {
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<SharedMemory<C>*>(memory);
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  const bool multicasts = params.plan.choice.multicasts();

  if (warp == kWarpgroupWarps && cute::elect_one_sync()) {
    cute::prefetch_tma_descriptor(&params.a);
    cute::prefetch_tma_descriptor(&params.b);
    if (params.plan.layout.tiled_output) cute::prefetch_tma_descriptor(&params.out);
  }
  shared.init_barriers(multicasts ? 2 : 1);
  __syncthreads();
  if (multicasts) {
    cute::cluster_arrive_relaxed();
    cute::cluster_wait();
  }

  // The producer's warpgroup hands most of its registers to the consumers.
  if (warp < kWarpgroupWarps) {
    if constexpr (C::kConsumers == 2) cutlass::arch::warpgroup_reg_dealloc<40>();
    if (warp == 0 && cute::elect_one_sync()) produce<C>(params, shared);
  } else {
    if constexpr (C::kConsumers == 2) cutlass::arch::warpgroup_reg_alloc<232>();
    consume<C>(params, shared, warp / kWarpgroupWarps - 1);
  }
}

template <typename T, int kTileIndex>
void launch_tile(const KernelParams& params, const Stream& stream) {
  const GemmPlan& plan = params.plan;
  const auto launch_config = [&](auto swapped) {
    using C = Config<T, kTileIndex, decltype(swapped)::value>;
    const int cluster = plan.choice.cluster();
    launch<kernel<C>>({dim3(plan.clusters * cluster), C::kThreads, plan.shared_bytes, cluster}, stream, params);
  };
  if constexpr (kTiles[kTileIndex].feed == Feed::SharedMemory) {
    launch_config(std::false_type{});
  } else if constexpr (std::is_same_v<T, float>) {
    with_flag(plan.layout.swapped, launch_config);
  }
}

template <typename T, int... kTileIndices>
void launch_any_tile(const KernelParams& params, const Stream& stream, std::integer_sequence<int, kTileIndices...>) {
  with_constant<kTileIndices...>(params.plan.choice.tile_index,
                                 [&](auto index) { launch_tile<T, decltype(index)::value>(params, stream); });
}

template <typename T>
void launch_kernel(const KernelParams& params, const Stream& stream) {
  launch_any_tile<T>(params, stream, std::make_integer_sequence<int, kTiles.size()>{});
}

}  // namespace fusekit::gemm
