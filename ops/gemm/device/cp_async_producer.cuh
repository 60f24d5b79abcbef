// The producer of a 16-bit b whose pitch TMA refuses, such as a weight with a K of 2730. As in CUTLASS's CpAsync
// mainloop, warps copy the operand by cp.async, here a 128-byte line of a stage at a time, in words of 4 bytes.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/prefetch.cuh"
#include "gemm/device/producer.cuh"

namespace fusekit::gemm {

/// A warp's share of the lines of b's k-tiles. The lines lie in a stage as TMA would have put them.
template <typename C>
class CpAsyncLoader {
 public:
  /// `warp` counts the warps that copy.
  __device__ CpAsyncLoader(const KernelParams& params, int warp)
      : k_major_(C::kSwapped ? params.plan.layout.a_k_major : params.plan.layout.b_k_major),
        stored_(k_major_ ? params.problem.b.transposed() : params.problem.b),
        warp_(warp) {}

  __device__ void load(Origin origin, int k_tile, std::byte* stage, Barrier& full) const {
    std::byte* const tile = stage + (C::kSwapped ? 0 : C::kM * kTileKBytes);
    for_each_word(origin, k_tile,
                  [&](int offset, const T* word, bool exists) { ptx::copy_word_async(tile + offset, word, exists); });
    cutlass::arch::cpasync_barrier_arrive_noinc(reinterpret_cast<uint64_t*>(&full));
  }

  __device__ void prefetch(Origin origin, int k_tile) const {
    for_each_word(origin, k_tile, [](int, const T* word, bool exists) {
      if (exists) ptx::prefetch_l2(word);
    });
  }

 private:
  using T = typename C::T;

  /// Calls `body` with each of the thread's words: its byte offset in the tile, its address, and whether b has it. A
  /// warp takes the lines that have the same swizzle together, so that their offsets differ by constants.
  template <typename Body>
  __device__ void for_each_word(Origin origin, int k_tile, Body&& body) const {
    constexpr int kSwizzleLines = 8;
    constexpr int kExtent = C::kTile.b_extent();
    constexpr int kAtomLines = kExtent < C::kK ? kExtent : C::kK;
    const int lane = threadIdx.x % kWarpSize;
    const int start = C::kSwapped ? origin.m : origin.n;
    const int k = k_tile * C::kK;
    const auto pitch = static_cast<int>(stored_.row_stride);
#pragma unroll 1
    for (int first = warp_; first < kSwizzleLines; first += kCpAsyncWarps) {
      const int offset = swizzled<kTileKBytes>(first * kTileKBytes + lane * kWordBytes);
#pragma unroll
      for (int atom = 0; atom < kExtent; atom += kAtomLines) {
        const int row = (k_major_ ? start + atom : k) + first;
        const int column = (k_major_ ? k : start + atom) + 2 * lane;
        const int rows = column < static_cast<int>(stored_.columns) ? static_cast<int>(stored_.rows) - row : 0;
        const T* const word = computed_now(static_cast<const T*>(stored_.data) + int64_t{row} * pitch + column);
#pragma unroll
        for (int line = 0; line < kAtomLines; line += kSwizzleLines) {
          body(offset + (atom + line) * kTileKBytes, word + int64_t{line} * pitch, line < rows);
        }
      }
    }
  }

  const bool k_major_;
  const Matrix stored_;  ///< b or its transpose, whichever is row-major
  const int warp_;
};

/// Whole warps call. The other operand's producer releases the next kernel, and keeps the CTA alive for its cluster.
template <typename C>
__device__ void produce_by_cp_async(const KernelParams& params, SharedMemory<C>& shared, int warp) {
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(params);
  const CpAsyncLoader<C> loader(params, warp);
  loader.prefetch(scheduler.origin(scheduler.first_tile), scheduler.first_k_tile);
  wait_for_setup<C>(plan);
  if (!params.overtakes) ptx::pdl_wait();

  PipelineState state;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); tile = scheduler.after(tile)) {
    const Origin origin = scheduler.origin(tile);
#pragma unroll 1
    for (int k_tile = 0; k_tile < scheduler.k_tiles; ++k_tile) {
      shared.empty[state.stage].wait(state.phase ^ 1);
      loader.load(origin, scheduler.first_k_tile + k_tile, shared.stage(state.stage), shared.full[state.stage]);
      state.advance(plan.stages);
    }
  }
  ptx::wait_for_copies();
}

}  // namespace fusekit::gemm
