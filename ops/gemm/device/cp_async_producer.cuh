// The producer of a 16-bit b whose pitch TMA refuses, such as a weight with a K of 2730. As in CUTLASS's CpAsync
// mainloop, warps copy the operand by cp.async. Rows that are 4 apart are aligned alike, so a warp copies such a
// quarter of a stage's lines together, in the widest words that their alignment allows.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/load.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/prefetch.cuh"
#include "gemm/device/producer.cuh"

namespace fusekit::gemm {

/// A warp's share of the lines of b's k-tiles. The lines lie in a stage as TMA would have put them. A lone warp issues
/// slowly, so instructions set the pace, and addresses advance from one k-tile to the next.
template <typename C>
class CpAsyncLoader {
  using T = typename C::T;

 public:
  /// What is left of b, as it is stored, from one element on.
  struct Corner {
    const T* data;
    int rows;
    int columns;

    /// The number of b's elements from here down the column.
    __device__ int height() const { return columns > 0 ? rows : 0; }
  };

  /// `warp` counts the warps that copy.
  __device__ CpAsyncLoader(const KernelParams& params, int warp)
      : k_major_(C::kSwapped ? params.plan.layout.a_k_major : params.plan.layout.b_k_major),
        stored_(k_major_ ? params.problem.b.transposed() : params.problem.b),
        warp_(warp) {}

  __device__ Corner corner(Origin origin, int k_tile) const {
    const Corner whole{static_cast<const T*>(stored_.data), static_cast<int>(stored_.rows),
                       static_cast<int>(stored_.columns)};
    return along_k(along_n(whole, C::kSwapped ? origin.m : origin.n), k_tile);
  }

  __device__ Corner along_k(Corner corner, int k_tiles) const {
    return moved(corner, k_major_ ? 0 : k_tiles * C::kK, k_major_ ? k_tiles * C::kK : 0);
  }

  /// Even rows are aligned twice as well as odd rows, so warp 0 takes both even quarters.
  __device__ void load(Corner corner, std::byte* stage, Barrier& full) const {
    static_assert(kCpAsyncWarps == 3);
    std::byte* const tile = stage + (C::kSwapped ? 0 : C::kM * kTileKBytes);
    // No word may straddle the end of a row.
    const uint32_t end = corner.columns < (k_major_ ? C::kK : kExtent) ? max(corner.columns, 0) * sizeof(T) : 0;
#pragma unroll 1
    for (int first = max(2 * warp_ - 1, 0); first < kQuarters; first += warp_ == 0 ? 2 : kQuarters) {
      const uint32_t alignment = low_bits(corner) + first * pitch_bytes() | kQuarters * pitch_bytes() | end;
      if (alignment % 16 == 0) {
        copy_quarter<16>(corner, tile, first);
      } else if (alignment % 8 == 0) {
        copy_quarter<8>(corner, tile, first);
      } else if (alignment % 4 == 0) {
        copy_quarter<4>(corner, tile, first);
      } else {
        copy_quarter_by_element(corner, tile, first);
      }
    }
    cutlass::arch::cpasync_barrier_arrive_noinc(reinterpret_cast<uint64_t*>(&full));
  }

  __device__ void prefetch(Corner corner) const {
#pragma unroll 1
    for (int half_line = warp_ * kWarpSize + lane(); half_line < 2 * kExtent; half_line += kCpAsyncWarps * kWarpSize) {
      const Corner end = moved(at_line(corner, half_line / 2), 0, half_line % 2 * (C::kK - 1));
      if (end.height() > 0) ptx::prefetch_l2(end.data);
    }
  }

  /// Whether some lines come by element. A warp waits for each of those loads.
  __device__ bool waits_for_loads(Corner corner) const { return (low_bits(corner) | pitch_bytes()) % kWordBytes != 0; }

 private:
  static constexpr int kQuarters = 4;
  static constexpr int kSwizzleLines = 8;
  static constexpr int kExtent = C::kTile.b_extent();
  static constexpr int kAtomLines = kExtent < C::kK ? kExtent : C::kK;

  __device__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ static uint32_t low_bits(Corner corner) { return reinterpret_cast<uintptr_t>(corner.data); }
  __device__ uint32_t pitch_bytes() const { return static_cast<uint32_t>(stored_.row_stride) * sizeof(T); }

  __device__ const T* below(const T* element, uint32_t rows) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(element) + uint64_t{rows} * pitch_bytes());
  }
  __device__ Corner moved(Corner corner, uint32_t down, uint32_t right) const {
    return {below(corner.data, down) + right, corner.rows - static_cast<int>(down),
            corner.columns - static_cast<int>(right)};
  }
  __device__ Corner along_n(Corner corner, int n) const { return moved(corner, k_major_ ? n : 0, k_major_ ? 0 : n); }
  __device__ Corner at_line(Corner corner, int line) const {
    return moved(along_n(corner, line / kAtomLines * kAtomLines), line % kAtomLines, 0);
  }

  /// Copies line `first` and every fourth after it.
  template <int kBytes>
  __device__ void copy_quarter(Corner corner, std::byte* tile, int first) const {
    constexpr int kLineLanes = kTileKBytes / kBytes;
    constexpr int kStep = kWarpSize / kLineLanes * kQuarters;
    const int own = first + lane() / kLineLanes * kQuarters;
    const int byte = lane() % kLineLanes * kBytes;
    corner = moved(corner, own, byte / sizeof(T));
#pragma unroll
    for (int atom = 0; atom < kExtent; atom += kAtomLines, corner = along_n(corner, kAtomLines)) {
      const T* const word = computed_now(corner.data);
#pragma unroll
      for (int line = 0; line < kAtomLines; line += kStep) {
        ptx::copy_word_async<kBytes>(place(tile, own, atom + line, byte), below(word, line), line < corner.height());
      }
    }
  }

  /// `copy_quarter` for 2-byte words, which cp.async lacks. A lane takes one element from each half of a line.
  __device__ void copy_quarter_by_element(Corner corner, std::byte* tile, int first) const {
    constexpr int kLines = 8;  // as many as the registers hold
#pragma unroll 1
    for (int own = first; own < kExtent; own += kLines * kQuarters) {
      uint32_t elements[2][kLines] = {};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Corner start = moved(at_line(corner, own), 0, half * kWarpSize + lane());
        const T* const element = computed_now(start.data);
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          ptx::load_half_word_if(i * kQuarters < start.height(), below(element, i * kQuarters), elements[half][i]);
        }
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          const int byte = (half * kWarpSize + lane()) * sizeof(T);
          *reinterpret_cast<uint16_t*>(place(tile, own, i * kQuarters, byte)) = elements[half][i];
        }
      }
    }
    cutlass::arch::fence_view_async_shared();
  }

  /// A byte of line `own + further` in a stage. Where `further` is a constant, so is most of the offset.
  __device__ static std::byte* place(std::byte* tile, int own, int further, int byte) {
    return tile + swizzled<kTileKBytes>((own + further % kSwizzleLines) * kTileKBytes + byte) +
           further / kSwizzleLines * kSwizzleLines * kTileKBytes;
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
  loader.prefetch(loader.corner(scheduler.origin(scheduler.first_tile), scheduler.first_k_tile));
  wait_for_setup<C>(plan);
  if (!params.overtakes) ptx::pdl_wait();

  PipelineState state;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); tile = scheduler.after(tile)) {
    auto corner = loader.corner(scheduler.origin(tile), scheduler.first_k_tile);
#pragma unroll 1
    for (int k_tile = 0; k_tile < scheduler.k_tiles; ++k_tile, corner = loader.along_k(corner, 1)) {
      constexpr int kAhead = 2;
      if (loader.waits_for_loads(corner)) loader.prefetch(loader.along_k(corner, kAhead));
      shared.empty[state.stage].wait(state.phase ^ 1);
      loader.load(corner, shared.stage(state.stage), shared.full[state.stage]);
      state.advance(plan.stages);
    }
  }
  ptx::wait_for_copies();
}

}  // namespace fusekit::gemm
