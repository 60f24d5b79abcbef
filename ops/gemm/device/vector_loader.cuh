// Loads a 16-bit operand whose rows start on any element, such as a weight with a K of 4097. cp.async needs aligned
// addresses, so a warpgroup copies the nine vectors that cover each line. realigner.cuh then moves the line into place.
//
//   global memory   | . . a a | a a b b |  ...  | g g h h | h h . . |
//   as loaded       | . . a a | a a b b |  ...  | g g h h |           and | h h . . | after the stage's last line
//   realigned       | a a a a | b b b b |  ...  | h h h h |
//
// The copies pass through L1, as a line's ninth vector often shares a sector with its eighth.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/load.cuh"
#include "common/ptx/prefetch.cuh"
#include "common/runs.cuh"
#include "gemm/device/operand_lines.cuh"
#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

inline constexpr int kLineVectors = kTileKBytes / kVectorBytes;

/// One of the nine vectors of a stage's line.
template <typename C>
__device__ std::byte* vector_of(std::byte* stage, int line, int vector) {
  if (vector == kLineVectors) return stage + (C::kM + C::kN) * kTileKBytes + line * kVectorBytes;
  return stage + swizzled<kTileKBytes>(line * kTileKBytes + vector * kVectorBytes);
}

/// A thread's share of an operand's k-tiles, which take `kExtent` lines of a stage from `kFirstLine` on.
template <typename C, int kFirstLine, int kExtent>
class VectorLoader {
  using T = typename C::T;
  using Lines = OperandLines<C>;
  using Corner = typename Lines::Corner;

 public:
  /// `operand` is `[M or N, K]`.
  __device__ VectorLoader(const Matrix& operand, bool k_major) : lines_(operand, k_major) {}

  /// Goes to a k-tile of the tile that starts at `start` along M or N.
  __device__ void seek(int start, int k_tile) {
    for_each_share([&](Corner& share, int line, int vector, int) {
      const Corner first = lines_.at_line(lines_.at(start, k_tile), line);
      const int skipped = misalignment(first.data) / sizeof(T);
      const int right = vector * kLength - skipped;
      share = {first.data + right, first.rows, first.columns - right};
      if (vector == kLineVectors) has_ninth_ = has_line() && skipped > 0;
    });
  }

  /// Brings the next k-tile into L2.
  __device__ void prefetch() const {
    if (!has_line() || ninth().rows <= 0) return;
    if (ninth().columns + C::kK > 0) ptx::prefetch_l2(ninth().data - C::kK);
    if (ninth().columns > 0) ptx::prefetch_l2(ninth().data);
  }

  /// Copies the next k-tile. A vector that reaches past its row's end is left out `near_end_of_k`, where it needs zeros
  /// or could leave the tensor. Earlier, only an MN-major operand has such vectors, and their excess is never stored.
  __device__ void load(std::byte* stage, bool near_end_of_k) {
    for_each_share([&](const Corner& share, int line, int vector, int lines) {
      std::byte* const target = vector_of<C>(stage, kFirstLine + line, vector);
      const bool is_left_out = near_end_of_k & (share.columns > 0) & (share.columns < kLength);
      const bool wanted = !is_left_out & ((vector < kLineVectors) | has_ninth_);
#pragma unroll
      for (int down = 0; down < lines; down += kStep) {
        ptx::copy_vector_async_if(wanted, target + down * kTileKBytes, lines_.below(share.data, down),
                                  down < share.height());
      }
    });
  }

  /// Stores the vectors that `load` has left out, with zeros past the row's end.
  __device__ void load_row_ends(std::byte* stage) const {
    const int columns = ninth().columns + C::kK;  // from the line's first vector on
    if (!has_line() || columns <= 0 || columns >= C::kK + kLength || columns % kLength == 0) return;
    const T* const source = ninth().data - C::kK + columns / kLength * kLength;
    uint32_t elements[kLength] = {};
#pragma unroll
    for (int i = 0; i < kLength - 1; ++i) {
      ptx::load_half_word_if(ninth().rows > 0 && i < columns % kLength, source + i, elements[i]);
    }
    const auto word = [&](int i) { return elements[2 * i] | elements[2 * i + 1] << 16; };
    *reinterpret_cast<uint4*>(vector_of<C>(stage, kFirstLine + threadIdx.x, columns / kLength)) = {word(0), word(1),
                                                                                                   word(2), word(3)};
  }

  __device__ void advance() {
#pragma unroll
    for (Corner& share : shares_) share = lines_.along_k(share, 1);
  }

 private:
  static constexpr int kLength = kVectorLength<T>;
  /// A warpgroup copies this many lines at once. Rows that are so far apart are aligned alike.
  static constexpr int kStep = kWarpgroupThreads / kLineVectors;
  static constexpr int kAtomLines = std::min(kExtent, Lines::kAtomLines);
  static constexpr int kAtoms = kExtent / kAtomLines;

  /// Whether the line with the thread's number exists. The thread then has its ninth vector and its row's end.
  __device__ static bool has_line() { return kExtent == kWarpgroupThreads || threadIdx.x < kExtent; }
  __device__ const Corner& ninth() const { return shares_[kAtoms]; }

  /// Calls `body(share, line, vector, lines)`. A share is the same vector of every `kStep`-th of the `lines`.
  template <typename Body>
  __device__ void for_each_share(Body body) {
    const uint32_t thread = threadIdx.x;
#pragma unroll
    for (int atom = 0; atom < kAtoms; ++atom) {
      body(shares_[atom], atom * kAtomLines + thread / kLineVectors, thread % kLineVectors, kAtomLines);
    }
    body(shares_[kAtoms], thread, kLineVectors, 1);
  }

  const Lines lines_;
  Corner shares_[kAtoms + 1] = {};  ///< of each swizzle atom, and of the ninth vectors
  bool has_ninth_ = false;
};

}  // namespace fusekit::gemm
