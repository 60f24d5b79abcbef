// Loads a 16-bit operand in rows of whole words that TMA refuses, such as a weight with a K of 2730. As in CUTLASS's
// CpAsync mainloop, warps copy the operand by cp.async. Rows that are 4 apart are aligned alike, so a warp copies such
// a quarter of a stage's lines together, in the widest words that their alignment allows.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/prefetch.cuh"
#include "gemm/device/operand_lines.cuh"
#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

inline constexpr int kQuarters = 4;

/// The quarters that one warp copies.
struct Quarters {
  int first;
  int step = kQuarters;
};

/// A warp's share of an operand's k-tiles, which take `kExtent` lines of a stage from `kFirstLine` on. The lines lie as
/// TMA would have put them. A lone warp issues slowly, so instructions set the pace, and addresses advance from one
/// k-tile to the next.
template <typename C, int kFirstLine, int kExtent>
class CpAsyncLoader {
  using T = typename C::T;
  using Corner = typename OperandLines<C>::Corner;

 public:
  /// `operand` is `[M or N, K]`.
  __device__ CpAsyncLoader(const Matrix& operand, bool k_major, Quarters quarters)
      : lines_(operand, k_major), quarters_(quarters) {}

  /// Goes to a k-tile of the tile that starts at `start` along M or N.
  __device__ void seek(int start, int k_tile) { next_ = lines_.at(start, k_tile); }

  /// Brings the next k-tile into L2.
  __device__ void prefetch() const {
#pragma unroll 1
    for (int first = quarters_.first; first < kQuarters; first += quarters_.step) prefetch_quarter(next_, first);
  }

  /// Copies the next k-tile.
  __device__ void load(std::byte* stage) {
    std::byte* const tile = stage + kFirstLine * kTileKBytes;
    // No word may straddle the end of a row.
    const uint32_t end = next_.columns < (lines_.k_major() ? C::kK : kExtent) ? max(next_.columns, 0) * sizeof(T) : 0;
    const auto low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(next_.data));
#pragma unroll 1
    for (int first = quarters_.first; first < kQuarters; first += quarters_.step) {
      if (C::kCpAsyncBoth && lines_.k_major() && first >= next_.rows) break;  // Those rows' products are never stored.
      const uint32_t alignment = low_bits + first * lines_.pitch_bytes() | kQuarters * lines_.pitch_bytes() | end;
      if (alignment % 16 == 0) {
        copy_quarter<16>(next_, tile, first);
      } else if (alignment % 8 == 0) {
        copy_quarter<8>(next_, tile, first);
      } else {
        copy_quarter<4>(next_, tile, first);
      }
    }
    next_ = lines_.along_k(next_, 1);
  }

 private:
  static constexpr int kSwizzleLines = 8;
  static constexpr int kAtomLines = std::min(kExtent, OperandLines<C>::kAtomLines);

  __device__ static int lane() { return threadIdx.x % kWarpSize; }

  /// A line may start anywhere in a cache line, so four lanes fetch it, from end to end.
  __device__ void prefetch_quarter(Corner corner, int first) const {
    constexpr int kLineLanes = 4;
#pragma unroll 1
    for (int line = first + lane() / kLineLanes * kQuarters; line < kExtent;
         line += kWarpSize / kLineLanes * kQuarters) {
      const Corner part =
          lines_.moved(lines_.at_line(corner, line), 0, lane() % kLineLanes * ((C::kK - 1) / (kLineLanes - 1)));
      if (part.height() > 0) ptx::prefetch_l2(part.data);
    }
  }

  /// Copies line `first` and every fourth after it.
  template <int kBytes>
  __device__ void copy_quarter(Corner corner, std::byte* tile, int first) const {
    constexpr int kLineLanes = kTileKBytes / kBytes;
    constexpr int kStep = kWarpSize / kLineLanes * kQuarters;
    const int own = first + lane() / kLineLanes * kQuarters;
    const int byte = lane() % kLineLanes * kBytes;
    corner = lines_.moved(corner, own, byte / sizeof(T));
#pragma unroll
    for (int atom = 0; atom < kExtent; atom += kAtomLines, corner = lines_.along_mn(corner, kAtomLines)) {
      const T* const word = computed_now(corner.data);
#pragma unroll
      for (int line = 0; line < kAtomLines; line += kStep) {
        ptx::copy_word_async<kBytes>(place(tile, own, atom + line, byte), lines_.below(word, line),
                                     line < corner.height());
      }
    }
  }

  /// A byte of line `own + further` in a stage. Where `further` is a constant, so is most of the offset.
  __device__ static std::byte* place(std::byte* tile, int own, int further, int byte) {
    return tile + swizzled<kTileKBytes>((own + further % kSwizzleLines) * kTileKBytes + byte) +
           further / kSwizzleLines * kSwizzleLines * kTileKBytes;
  }

  const OperandLines<C> lines_;
  const Quarters quarters_;
  Corner next_;
};

}  // namespace fusekit::gemm
