// A crew's ring of slots in shared memory, through which pieces of the output go in and out.
// In most tiles a crew is one consumer warp, and the epilogue needs no barrier between warps.
#pragma once

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm90_tma.hpp>

#include "gemm/device/fragment.cuh"

namespace fusekit::gemm {

template <typename T>
__device__ T& element(const Matrix& matrix, Position at) {
  return static_cast<T*>(matrix.data)[at.row * matrix.row_stride + at.column * matrix.column_stride];
}

template <typename C>
class Staging {
 public:
  __device__ Staging(const GemmPlan& plan, SharedMemory<C>& shared, int consumer)
      : warp(consumer * kWarpgroupWarps + fragment.lane.warp), plan_(plan), first_slot_(shared.slots(plan, crew())) {}

  __device__ int crew() const { return warp / C::kCrew; }
  /// True for the one thread of a crew that talks to TMA.
  __device__ bool leads() const { return cute::elect_one_sync() && warp % C::kCrew == 0; }
  __device__ void sync() const {
    __syncwarp();
    if (C::kCrew > 1) cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, kWarpgroupBarrier + crew());
  }

  __device__ int slots() const { return plan_.slots; }
  __device__ int after(int index) const { return index + 1 == slots() ? 0 : index + 1; }
  __device__ std::byte* slot(int index) const { return first_slot_ + index * C::kPieceBytes; }
  __device__ Position corner_of(int piece) const { return corner + fragment.corner(piece); }

  /// Rounds the sums and stores them in `target`, by TMA through `map` where the layout allows.
  __device__ void store(const typename C::Accumulators& sums, const Matrix& target, const CUtensorMap& map) const {
    if (C::kTile.moves_elements() && !plan_.layout.tiled_output) return store_elements(sums, target);
    cute::tma_store_wait<0>();
    int index = 0;
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
      if (piece >= 2 && piece >= slots()) cute::tma_store_wait<1>();  // there are at least two slots
      sync();
      fragment.write(sums, piece, slot(index));
      cute::tma_store_fence();
      sync();
      if (leads()) {
        cute::SM90_TMA_STORE_2D::copy(&map, slot(index), corner_of(piece).column, corner_of(piece).row);
        cute::tma_store_arrive();
      }
      index = after(index);
    }
  }

  /// For layouts that TMA cannot address: calls `body(staged, global)` for each element of a piece that lies inside
  /// `matrix`, with slot 0 as the stage.
  template <typename Body>
  __device__ void for_each_element(int piece, const Matrix& matrix, Body&& body) const {
    __syncwarp();
#pragma unroll 2
    for (unsigned i = fragment.lane.index; i < kWarpSize * C::kPieceValues; i += kWarpSize) {
      const Position place{static_cast<int>(i / C::kPieceColumns), static_cast<int>(i % C::kPieceColumns)};
      const Position at = corner_of(piece) + place;
      if (at.row < matrix.rows && at.column < matrix.columns) {
        body(*reinterpret_cast<T*>(Fragment<C>::address(slot(0), place)), element<T>(matrix, at));
      }
    }
    __syncwarp();
  }

  const Fragment<C> fragment;
  const int warp;   ///< among the block's consumers
  Position corner;  ///< of the warpgroup's part of the current tile

 private:
  using T = typename C::T;

  __device__ void store_elements(const typename C::Accumulators& sums, const Matrix& target) const {
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
      fragment.write(sums, piece, slot(0));
      for_each_element(piece, target, [](const T& staged, T& global) { global = staged; });
    }
  }

  const GemmPlan& plan_;
  std::byte* const first_slot_;
};

}  // namespace fusekit::gemm
