// Loads a 16-bit operand whose pitch or address TMA refuses, such as a weight with a K of 2730. As in CUTLASS's CpAsync
// mainloop, warps copy the operand by cp.async. Rows that are 4 apart are aligned alike, so a warp copies such a
// quarter of a stage's lines together, in the widest words that their alignment allows.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/load.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/prefetch.cuh"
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

 public:
  /// `operand` is `[M or N, K]`.
  __device__ CpAsyncLoader(const Matrix& operand, bool k_major, Quarters quarters)
      : k_major_(k_major), stored_(k_major ? operand : operand.transposed()), quarters_(quarters) {}

  /// Goes to a k-tile of the tile that starts at `start` along M or N.
  __device__ void seek(int start, int k_tile) {
    const Corner whole{static_cast<const T*>(stored_.data), static_cast<int>(stored_.rows),
                       static_cast<int>(stored_.columns)};
    next_ = along_k(along_mn(whole, start), k_tile);
  }

  /// Brings the next k-tile into L2.
  __device__ void prefetch() const {
#pragma unroll 1
    for (int first = quarters_.first; first < kQuarters; first += quarters_.step) prefetch_quarter(next_, first);
  }

  /// Copies the next k-tile.
  __device__ void load(std::byte* stage) {
    std::byte* const tile = stage + kFirstLine * kTileKBytes;
    // No word may straddle the end of a row.
    const uint32_t end = next_.columns < (k_major_ ? C::kK : kExtent) ? max(next_.columns, 0) * sizeof(T) : 0;
    const auto low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(next_.data));
#pragma unroll 1
    for (int first = quarters_.first; first < kQuarters; first += quarters_.step) {
      if (C::kCpAsyncBoth && k_major_ && first >= next_.rows) break;  // Those rows' products are never stored.
      const uint32_t alignment = low_bits + first * pitch_bytes() | kQuarters * pitch_bytes() | end;
      if (alignment % 16 == 0) {
        copy_quarter<16>(next_, tile, first);
      } else if (alignment % 8 == 0) {
        copy_quarter<8>(next_, tile, first);
      } else if (alignment % 4 == 0 || !C::kCpAsyncBoth) {
        copy_quarter<4>(next_, tile, first);
      } else if constexpr (C::kCpAsyncBoth) {
        constexpr int kAhead = 2;  // The warp waits for these loads, so they must not miss in L2.
        prefetch_quarter(along_k(next_, kAhead), first);
        copy_quarter_by_element(next_, tile, first);
      }
    }
    next_ = along_k(next_, 1);
  }

 private:
  /// What is left of the operand, as it is stored, from one element on.
  struct Corner {
    const T* data;
    int rows;
    int columns;

    /// The number of the operand's elements from here down the column.
    __device__ int height() const { return columns > 0 ? rows : 0; }
  };

  static constexpr int kSwizzleLines = 8;
  static constexpr int kAtomLines = swizzle_atom_width(kExtent, C::kDType);

  __device__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ uint32_t pitch_bytes() const { return static_cast<uint32_t>(stored_.row_stride) * sizeof(T); }

  __device__ const T* below(const T* element, uint32_t rows) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(element) + uint64_t{rows} * pitch_bytes());
  }
  __device__ Corner moved(Corner corner, uint32_t down, uint32_t right) const {
    return {below(corner.data, down) + right, corner.rows - static_cast<int>(down),
            corner.columns - static_cast<int>(right)};
  }
  __device__ Corner along_mn(Corner corner, int distance) const {
    return moved(corner, k_major_ ? distance : 0, k_major_ ? 0 : distance);
  }
  __device__ Corner along_k(Corner corner, int k_tiles) const {
    return moved(corner, k_major_ ? 0 : k_tiles * C::kK, k_major_ ? k_tiles * C::kK : 0);
  }
  __device__ Corner at_line(Corner corner, uint32_t line) const {
    return moved(along_mn(corner, line / kAtomLines * kAtomLines), line % kAtomLines, 0);
  }

  /// A line may start anywhere in a cache line, so four lanes fetch it, from end to end.
  __device__ void prefetch_quarter(Corner corner, int first) const {
    constexpr int kLineLanes = 4;
#pragma unroll 1
    for (int line = first + lane() / kLineLanes * kQuarters; line < kExtent;
         line += kWarpSize / kLineLanes * kQuarters) {
      const Corner part = moved(at_line(corner, line), 0, lane() % kLineLanes * ((C::kK - 1) / (kLineLanes - 1)));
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
    corner = moved(corner, own, byte / sizeof(T));
#pragma unroll
    for (int atom = 0; atom < kExtent; atom += kAtomLines, corner = along_mn(corner, kAtomLines)) {
      const T* const word = computed_now(corner.data);
#pragma unroll
      for (int line = 0; line < kAtomLines; line += kStep) {
        ptx::copy_word_async<kBytes>(place(tile, own, atom + line, byte), below(word, line), line < corner.height());
      }
    }
  }

  /// `copy_quarter` for 2-byte words, which cp.async lacks. A lane takes one element from each half of a line.
  __device__ void copy_quarter_by_element(Corner corner, std::byte* tile, int first) const {
    constexpr int kLines = kAtomLines / kQuarters;
    constexpr int kHalves = 2 * kExtent / kAtomLines;  // of each atom in turn
    uint32_t elements[kHalves][kLines] = {};
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      const Corner start = moved(along_mn(corner, half / 2 * kAtomLines), first, half % 2 * kWarpSize + lane());
      const T* const element = computed_now(start.data);
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        ptx::load_half_word_if(i * kQuarters < start.height(), below(element, i * kQuarters), elements[half][i]);
      }
    }
    __syncwarp();  // or ptxas puts stores among the loads, and each of those waits for a round trip
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      const int byte = (half % 2 * kWarpSize + lane()) * sizeof(T);
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        *reinterpret_cast<uint16_t*>(place(tile, first, half / 2 * kAtomLines + i * kQuarters, byte)) =
            elements[half][i];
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
  const Matrix stored_;  ///< the operand or its transpose, whichever is row-major
  const Quarters quarters_;
  Corner next_;
};

}  // namespace fusekit::gemm
