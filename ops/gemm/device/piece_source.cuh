// Hands the epilogue a tile's sums, one piece at a time.
//
// The epilogue is a rolled loop, so that its nine activations are in the kernel once rather than once a piece.
// Registers cannot be indexed at run time, so a uniform branch copies each piece out of the accumulators.
//
// When a cluster splits K, every block parks its sums in its own, now idle, pipeline memory. The pieces are dealt out
// among the blocks, and a piece's owner adds up everyone's copy in the order of their ranks.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/fragment.cuh"
#include "gemm/device/scheduler.cuh"

namespace fusekit::gemm {

template <typename C>
class PieceSource {
 public:
  using Accumulators = typename C::Accumulators;
  using Piece = typename C::Piece;

  /// `warp` counts the warps that share the tile.
  __device__ PieceSource(SharedMemory<C>& shared, const GemmPlan& plan, int rank, int warp)
      : stride(Scheduler<C>::splits(plan) ? plan.choice.split : 1),
        first((rank + warp * C::kPieces * (stride - 1)) % stride),
        parked_(reinterpret_cast<float4*>(shared.stage(0)) + warp * C::kPieces * kVectors * kWarpSize) {}

  /// For all consumers of the cluster, between the main loop and the first `get`.
  __device__ void publish(const Accumulators& sums) const {
    if (stride == 1) return;
    cutlass::arch::NamedBarrier::sync(C::kSharers * kWarpgroupThreads, kConsumersBarrier);  // the stages are idle
#pragma unroll
    for (int vector = 0; vector < C::kPieces * kVectors; ++vector) {
      const auto value = [&](int i) { return Fragment<C>::value(sums, vector / kVectors, vector % kVectors * 4 + i); };
      parked_[vector * kWarpSize + threadIdx.x % kWarpSize] = {value(0), value(1), value(2), value(3)};
    }
    cute::cluster_sync();
  }

  __device__ Piece get(const Accumulators& sums, int piece) const {
    Piece values;
    stride == 1 ? copy<0, C::kPieces>(values, sums, piece) : gather(values, piece);
    return values;
  }

  /// This warp finishes pieces first, first + stride and so on.
  const int stride;
  const int first;

 private:
  static constexpr int kVectors = C::kPieceValues / 4;

  template <int kBegin, int kEnd>
  __device__ static void copy(Piece& values, const Accumulators& sums, int piece) {
    if constexpr (constexpr int kMiddle = (kBegin + kEnd) / 2; kMiddle > kBegin) {
      piece < kMiddle ? copy<kBegin, kMiddle>(values, sums, piece) : copy<kMiddle, kEnd>(values, sums, piece);
    } else {
#pragma unroll
      for (int i = 0; i < C::kPieceValues; ++i) {
        // Volatile, or the branches become selects that run for every piece.
        asm volatile("mov.b32 %0, %1;" : "=f"(values[i]) : "f"(Fragment<C>::value(sums, kBegin, i)));
      }
    }
  }

  __device__ void gather(Piece& values, int piece) const {
    float4* const own = parked_ + piece * kVectors * kWarpSize + threadIdx.x % kWarpSize;
    values = {};
#pragma unroll 1
    for (int rank = 0; rank < stride; ++rank) {
      const auto* const theirs = static_cast<const float4*>(__cluster_map_shared_rank(own, rank));
#pragma unroll
      for (int vector = 0; vector < kVectors; ++vector) {
        const float4 part = theirs[vector * kWarpSize];
        values[4 * vector] += part.x;
        values[4 * vector + 1] += part.y;
        values[4 * vector + 2] += part.z;
        values[4 * vector + 3] += part.w;
      }
    }
  }

  float4* const parked_;
};

}  // namespace fusekit::gemm
