// Moves the lines that a VectorLoader has brought to where TMA would have put them. The consumers do this before each
// k-tile's wgmmas, so that the producers never wait for a load.
#pragma once

#include "common/unaligned.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/vector_loader.cuh"

namespace fusekit::gemm {

/// A thread moves whole lines. A line's misalignment is the same in all of a tile's k-tiles.
template <typename C>
class Realigner {
  using T = typename C::T;

 public:
  __device__ Realigner(const KernelParams& params, Origin origin) {
    if constexpr (C::kRealigns) {
      const GemmProblem& problem = params.problem;
      const GemmLayout& layout = params.plan.layout;
      const int column = output_corner<C>(origin).column;
      find_shifts({problem.a, layout.a_k_major}, origin.m, 0, C::kM);
      find_shifts({problem.b.transposed(), layout.b_k_major}, column, C::kM, kBExtent);
      if (kBExtent < C::kN) find_shifts({problem.second_b.transposed(), true}, column, C::kM + kBExtent, kBExtent);
    }
  }

  /// All of the tile's consumers call, on a full stage.
  __device__ void apply(std::byte* stage) const {
    if constexpr (C::kRealigns) {
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        if (shifts_[round] != 0) move(stage, own_line(round), shifts_[round]);
      }
      cutlass::arch::fence_view_async_shared();
      cutlass::arch::NamedBarrier::sync(kThreads, kRealignBarrier);
    }
  }

 private:
  static constexpr int kBExtent = C::kN / C::kTraits.products_side_by_side();
  static constexpr int kThreads = C::kMathWarpgroups * kWarpgroupThreads;
  static constexpr int kRounds = ceil_div(C::kM + C::kN, kThreads);

  __device__ static int own_line(int round) { return round * kThreads + threadIdx.x - kWarpgroupThreads; }

  /// The operand's tile starts at `start` along M or N, and takes `extent` lines of a stage from `first_line` on.
  __device__ void find_shifts(const OperandLines<C>& lines, int start, int first_line, int extent) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int line = own_line(round) - first_line;
      const auto corner = lines.at_line(lines.at(start, 0), line);
      if (line >= 0 && line < extent && corner.height() > 0) shifts_[round] = misalignment(corner.data);
    }
  }

  __device__ static void move(std::byte* stage, int line, int shift) {
    const auto vector = [&](int word) { return reinterpret_cast<uint4*>(vector_of<C>(stage, line, word / 4)); };
    Packed<T, C::kK + kVectorLength<T>> covering;
#pragma unroll
    for (int i = 0; i < covering.kWords; i += 4) reinterpret_cast<uint4&>(covering.words[i]) = *vector(i);
    const Packed<T, C::kK> moved = shifted<C::kK>(covering, shift);
#pragma unroll
    for (int i = 0; i < moved.kWords; i += 4) *vector(i) = reinterpret_cast<const uint4&>(moved.words[i]);
  }

  int shifts_[kRounds] = {};  ///< in bytes
};

}  // namespace fusekit::gemm
