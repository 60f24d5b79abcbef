// How the tiles of a chained plan learn the sum of the tiles before them, in one pass and with the same bits every run.
//
// Decoupled look-back adds whatever happens to be ready. Here the tiles are the leaves of a fixed tree. Each publishes
// one sum, that of the largest subtree which ends with it, and adds up the subtrees to its left, level by level. No
// published sum waits for another of its own level, so a tile is never more hops from its inputs than the tree is deep.
// As everywhere, the sum of a subtree is that of its rows since the last restart.
#pragma once

#include "cumsum/ptx.cuh"

namespace fusekit::scan {

/// One column's sums.
class TileTree {
 public:
  /// The initial value of every word: a NaN that is never published, so that sums need no flag beside them.
  static constexpr uint32_t kPending = 0xffffffffU;

  __device__ TileTree(uint32_t* slots, int64_t pitch, int tiles) : slots_(slots), pitch_(pitch), tiles_(tiles) {}

  /// Publishes for `tile`, whose own sum is `total`, and returns the sum of the tiles from `first` up to it.
  /// `first` is where the sum of the tile's first row starts.
  __device__ float exchange(int tile, int first, float total, bool restarts) const {
    bool published = tile + 1 == tiles_;
    float carry = 0.0f;
    for (int shift = 0;; shift += kRadixBits) {
      const int end = tile >> shift << shift;  // `carry` has the tiles from here on
      const int siblings = tile >> shift & (kRadix - 1);
      if (!published && (siblings != kRadix - 1 || restarts || end <= first)) {
        ptx::store_relaxed(slots_ + tile * pitch_, min(__float_as_uint(carry + total), kPending - 1));
        published = true;
      }
      if (end <= first) return carry;
      carry += sum_subtrees(end - 1, min(siblings, ((end - 1 - first) >> shift) + 1), shift);
    }
  }

 private:
  static constexpr int kRadixBits = 3;
  static constexpr int kRadix = 1 << kRadixBits;

  /// Waits for `count` neighbouring subtrees of `2^shift` tiles, the last of which ends with tile `last`.
  __device__ float sum_subtrees(int last, int count, int shift) const {
    while (true) {
      uint32_t words[kRadix - 1] = {};
      const uint32_t* slot = slots_ + last * pitch_;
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
  int tiles_;
};

}  // namespace fusekit::scan
