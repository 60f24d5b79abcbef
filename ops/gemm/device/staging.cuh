// A store group's ring of epilogue stages in shared memory, through which subtiles of the output go in and out.
// In most tiles a store group is one consumer warp, and the epilogue needs no barrier between warps.
#pragma once

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm90_tma.hpp>

#include "common/ptx/opaque.cuh"
#include "gemm/device/fragment.cuh"

namespace fusekit::gemm {

/// `E` is an EpilogueTile.
template <typename E>
class Staging {
 public:
  __device__ Staging(const GemmPlan& plan, SharedMemory<typename E::Config>& shared, int consumer, Lane lane)
      : fragment{lane},
        warp(consumer * kWarpgroupWarps + fragment.lane.warp),
        plan_(plan),
        first_stage_(shared.epilogue_stages(plan, store_group())) {}

  __device__ int store_group() const { return warp / E::kStoreWarps; }
  /// True for the one thread of a store group that talks to TMA.
  __device__ bool leads() const { return cute::elect_one_sync() && warp % E::kStoreWarps == 0; }
  __device__ void sync() const {
    __syncwarp();
    if (E::kStoreWarps > 1) cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, kWarpgroupBarrier + store_group());
  }

  __device__ int stages() const { return plan_.epilogue_stages; }
  __device__ int after(int index) const { return index + 1 == stages() ? 0 : index + 1; }
  __device__ std::byte* stage(int index) const { return first_stage_ + index * E::kStageBytes; }
  __device__ Position corner_of(int subtile) const { return corner + fragment.corner(subtile); }

  /// Rounds the accumulators and stores them in `target`, by TMA through `map` where the layout allows. With
  /// `adds`, L2 adds them to the target.
  __device__ void store(const typename E::Accumulators& acc, const Matrix& target, const CUtensorMap& map,
                        bool adds = false) const {
    if (E::kMovesElements && !plan_.layout.tiled_output) return store_elements(acc, target);
    cute::tma_store_wait<0>();
    int index = 0;
#pragma unroll
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
      if (subtile >= 2 && subtile >= stages()) cute::tma_store_wait<1>();  // there are at least two epilogue stages
      sync();
      fragment.write(acc, subtile, stage(index));
      cute::tma_store_fence();
      sync();
      if (leads()) {
        const Position at = corner_of(subtile);
        adds ? cute::SM90_TMA_REDUCE_ADD_2D::copy(&map, stage(index), at.column, at.row)
             : cute::SM90_TMA_STORE_2D::copy(&map, stage(index), at.column, at.row);
        cute::tma_store_arrive();
      }
      index = after(index);
    }
  }

  /// For layouts that TMA cannot address: loads a subtile of `source` into epilogue stage 0.
  __device__ void load_elements(int subtile, const Matrix& source) const { copy_elements<true>(subtile, source); }

  const Fragment<E> fragment;
  const int warp;   ///< among the CTA's consumers
  Position corner;  ///< of the warpgroup's part of the current tile

 private:
  using T = typename E::T;

  __device__ void store_elements(const typename E::Accumulators& acc, const Matrix& target) const {
#pragma unroll
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
      fragment.write(acc, subtile, stage(0));
      copy_elements<false>(subtile, target);
    }
  }

  /// Moves what lies inside `matrix` of a subtile, to or from epilogue stage 0. The lanes lie along a row. Each lane
  /// reads several rows of its column before it writes any, so that the reads' latencies overlap.
  template <bool kLoads>
  __device__ void copy_elements(int subtile, const Matrix& matrix) const {
    constexpr int kInFlight = 8;
    constexpr int kLanesAcross = std::min(E::kSubtileColumns, int{kWarpSize});
    constexpr int kRowStep = kWarpSize / kLanesAcross;
    constexpr int kRunsAcross = E::kSubtileColumns / kLanesAcross;
    __syncwarp();
#pragma unroll 1
    for (unsigned run = 0; run < E::kSubtileValues / kInFlight; ++run) {
      // Pinned, so that no address is computed ahead and held through the mainloop.
      const unsigned lane = computed_now(threadIdx.x) % kWarpSize;
      const Position first{static_cast<int>(run / kRunsAcross * kInFlight * kRowStep + lane / kLanesAcross),
                           static_cast<int>(run % kRunsAcross * kLanesAcross + lane % kLanesAcross)};
      const Position at = corner_of(subtile) + first;
      const int rows_left = at.column < matrix.columns ? static_cast<int>(matrix.rows) - at.row : 0;
      const auto staged = [&](int i) -> T& {
        return *reinterpret_cast<T*>(Fragment<E>::address(stage(0), first + Position{i * kRowStep, 0}));
      };
      T values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) values[i] = kLoads ? T{} : staged(i);
      T* global = &matrix.at<T>(at.row, at.column);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, global = computed_now(global + kRowStep * matrix.row_stride)) {
        const bool inside = i * kRowStep < rows_left;
        if (inside && kLoads) values[i] = *global;
        if (inside && !kLoads) *global = values[i];
      }
#pragma unroll
      for (int i = 0; i < kInFlight && kLoads; ++i) staged(i) = values[i];
    }
    __syncwarp();
  }

  const GemmPlan& plan_;
  std::byte* const first_stage_;
};

}  // namespace fusekit::gemm
