// The look-back of a chained plan: how a tile gets its carry-in, in one pass and with the same bits on every run.
//
// Decoupled look-back adds whatever happens to be ready. Here the tiles are the leaves of a fixed tree. Each tile
// publishes the sum of the largest subtree that ends with the tile, and adds up the subtrees to its left, level by
// level. No published sum waits for another sum of the same level, so a tile is never more hops from its inputs than
// the tree is deep. A subtree's sum covers its rows since the last segment head.
#pragma once

#include "common/ptx/load.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/store.cuh"

namespace fusekit::scan {

/// The initial value of every word: a NaN that is never published, so that sums need no flag beside them.
inline constexpr uint32_t kPending = 0xffffffffU;

/// One column's published sums. A node has `2^kRadixBits` children.
template <int kRadixBits>
class TileTree {
 public:
  /// The tree as tile number `tile` of `tiles` sees it. The segment of that tile's first row starts in tile `first`.
  __device__ TileTree(uint32_t* slots, int64_t pitch, int tiles, int tile, int first)
      : slots_(slots), pitch_(pitch), tile_(tile), first_(first), last_(tile + 1 == tiles) {}

  /// Publishes the sum of the largest subtree that ends with this tile; the tile's own sum is `total`. Returns the part
  /// of the carry-in that comes from the levels below that subtree's root, or from the lowest level.
  __device__ float publish(float total, bool head_flags) const {
    const bool alone = head_flags || height() == 0;
    if (alone) store(total);
    float sum = 0.0f;
    for (int level = 0; level < max(height(), 1); ++level) sum += sum_level(level);
    if (!alone) store(sum + total);
    return sum;
  }

  /// One of `parts` shares of the carry-in from the levels that `publish` leaves out. With a thread for each share, a
  /// tile waits for one load instead of several.
  __device__ float sum_upper_levels(int part, int parts) const {
    float sum = 0.0f;
    for (int level = max(height(), 1) + part; int64_t{tile_} >> level * kRadixBits != 0; level += parts) {
      sum += sum_level(level);
    }
    return sum;
  }

 private:
  static constexpr int kRadix = 1 << kRadixBits;

  /// The height of the largest subtree that ends with the tile.
  __device__ int height() const { return (__ffs(~tile_) - 1) / kRadixBits; }

  __device__ void store(float sum) const {
    if (!last_) ptx::store_relaxed(slots_ + tile_ * pitch_, min(__float_as_uint(sum), kPending - 1));
  }

  /// The sum of the subtrees to the left of the tile's ancestor at `level`, as far back as the segment reaches.
  __device__ float sum_level(int level) const {
    const int shift = level * kRadixBits;
    const int last = (tile_ >> shift << shift) - 1;
    const int siblings = tile_ >> shift & (kRadix - 1);
    return last < first_ ? 0.0f : sum_subtrees(last, min(siblings, ((last - first_) >> shift) + 1), shift);
  }

  /// Waits for `count` neighbouring subtrees of `2^shift` tiles, the last of which ends with tile `last`.
  __device__ float sum_subtrees(int last, int count, int shift) const {
    while (true) {
      uint32_t words[kRadix - 1] = {};
      const uint32_t* slot = slots_ + last * pitch_;
      ptx::pin(slot);  // or ptxas hoists every address out of the loop, into two registers each
#pragma unroll
      for (int i = 0; i < kRadix - 1; ++i, slot -= pitch_ << shift) {
        if (i < count) words[i] = ptx::load_relaxed(slot);
      }
      float sum = 0.0f;
      bool ready = true;
#pragma unroll
      for (const uint32_t word : words) {
        sum += __uint_as_float(word);
        ready &= word != kPending;
      }
      if (ready) return sum;
    }
  }

  uint32_t* slots_;
  int64_t pitch_;
  int tile_;
  int first_;
  bool last_;
};

}  // namespace fusekit::scan
