// outputs = epilogue(A @ B, inputs) on Hopper's tensor cores.
//
// CTAs are persistent and warp-specialised. Two producer threads fill a ring of shared-memory stages by TMA, and run
// ahead into the next tile. One or two consumer warpgroups multiply the stages with wgmma into accumulators, and then
// apply the epilogue. A cluster's CTAs share operands by multicast, split K, or both. If TMA cannot address an
// operand, warps load it by cp.async in place of its producer thread.
#pragma once

#include <cutlass/arch/reg_reconfig.h>

#include "common/launch.cuh"
#include "gemm/device/consumer.cuh"
#include "gemm/device/cp_async_producer.cuh"
#include "gemm/device/producer.cuh"
#include "gemm/device/vector_producer.cuh"

namespace fusekit::gemm {

template <typename C>
__global__ void __launch_bounds__(C::kThreads, 1) kernel(const __grid_constant__ KernelParams params) {
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<SharedMemory<C>*>(memory);
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);

  // The producer warpgroup hands most of its registers to the consumers; the three warpgroups have 504 a thread in all.
  constexpr bool kHandsOver = C::kConsumers == 2 && !C::kCpAsyncBoth;
  constexpr int kProducerRegisters = C::kAccumulators > 128 ? 24 : 40;
  if (warp >= kWarpgroupWarps) {
    finish_setup(params.plan);
    if constexpr (kHandsOver) cutlass::arch::warpgroup_reg_alloc<(504 - kProducerRegisters) / 2>();
    wait_for_setup<C>(params.plan);
    consume<C>(params, shared, warp / kWarpgroupWarps - 1);
    // The next kernel waits only for this GEMM, so this GEMM must not end before the GEMM that it overtook.
    if (warp == kWarpgroupWarps && params.overtakes && blockIdx.x == 0) ptx::pdl_wait();
  } else {
    if constexpr (kHandsOver) cutlass::arch::warpgroup_reg_dealloc<kProducerRegisters>();
    if (warp >= 2) set_up_pipeline(params, shared, warp - 2);
    finish_setup(params.plan);
    if constexpr (C::kRealigns) {
      return produce_vectors<C>(params, shared);
    } else if constexpr (C::kCpAsyncBoth || C::kCanCpAsyncB) {
      if (C::kCpAsyncBoth || (params.plan.layout.uses_cp_async() && warp != (C::kSwapped ? 1 : 0))) {
        return produce_by_cp_async<C>(params, shared, warp);
      }
    }
    if (warp == 0) return produce<C, Operand::A>(params, shared);
    if (warp == 1) return produce<C, Operand::B>(params, shared);
    wait_for_setup<C>(params.plan);
    if constexpr (C::kCanStream && !C::kTraits.live_extents) {
      if (warp == 3) prefetch_weights<C>(params);
    }
  }
}

template <typename C>
void launch_config(const KernelParams& params, const Stream& stream) {
  const GemmPlan& plan = params.plan;
  const int cluster = plan.choice.cluster();
  launch<kernel<C>>({dim3(plan.clusters * cluster, plan.slices), C::kThreads, plan.shared_bytes, cluster}, stream,
                    params);
}

template <typename T, typename Family, int kTileIndex>
void launch_tile(const KernelParams& params, const Stream& stream) {
  constexpr Tile kTile = kTiles[kTileIndex];
  const GemmLayout& layout = params.plan.layout;
  if constexpr (!Family::kTraits.tiles.has(kTileIndex) || !kTile.suits(kDTypeOf<T>)) {
    check_cuda(cudaErrorInvalidValue);
  } else if constexpr (kTile.mma_mode == MmaMode::RS) {
    with_flag(layout.swapped, [&](auto swapped) {
      launch_config<Config<T, Family, kTileIndex, decltype(swapped)::value>>(params, stream);
    });
  } else {
    if constexpr (Family::kTraits.can_cp_async(kDTypeOf<T>) && kTile.can_cp_async_both()) {
      if (layout.realigned) return launch_config<Config<T, Family, kTileIndex, false, Loads::Vectors>>(params, stream);
      if (layout.a_by_cp_async)
        return launch_config<Config<T, Family, kTileIndex, false, Loads::Words>>(params, stream);
    }
    launch_config<Config<T, Family, kTileIndex, kTile.swaps>>(params, stream);
  }
}

template <typename T, typename Family, int... kTileIndices>
void launch_any_tile(const KernelParams& params, const Stream& stream, std::integer_sequence<int, kTileIndices...>) {
  with_constant<kTileIndices...>(params.plan.choice.tile_index,
                                 [&](auto index) { launch_tile<T, Family, decltype(index)::value>(params, stream); });
}

template <typename T, typename Family>
void launch_kernel(const KernelParams& params, const Stream& stream) {
  launch_any_tile<T, Family>(params, stream, std::make_integer_sequence<int, kTiles.size()>{});
}

}  // namespace fusekit::gemm
