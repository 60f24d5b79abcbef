// The head flags of the segmented scan: the rows at which a sum restarts. Each thread works out the flags of its own
// rows, so there is no table to build or to go stale. The functions are constexpr to run on the GPU and, for tests, on
// the CPU.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/sequences.h"

namespace fusekit::scan {

/// Bit i stands for the i-th of a thread's rows in the order of summing.
template <typename Mask>
struct RowFlags {
  Mask head_flags = 0;  ///< the row is the first of its sum
  Mask uncovered = 0;   ///< the row is in no sequence
};

/// A segment is a run of rows that share a sum: a chunk, a sequence, or a gap that no sequence covers.
struct Segments {
  int64_t rows = 0;
  int64_t period = 0;  ///< the length of every sequence, when there are no offsets
  int64_t chunk = 0;   ///< at most `period`
  Offsets offsets;
  bool reverse = false;

  [[nodiscard]] constexpr bool single() const { return chunk == rows && offsets.data == nullptr; }

  /// The row at which the sum of `row` starts.
  [[nodiscard]] constexpr int64_t first_term(int64_t row) const {
    const Range sequence = sequence_at(row).rows;
    const int64_t begin = chunk_begin(sequence, row);
    return reverse ? std::min(begin + chunk, sequence.end) - 1 : begin;
  }

  /// The last segment boundary at or before `row`, in either direction of summing. The boundary is less than a chunk
  /// away.
  [[nodiscard]] constexpr int64_t boundary_before(int64_t row) const {
    return row < rows ? chunk_begin(sequence_at(row).rows, row) : rows;
  }

  /// The flags of the rows `own`, which are fewer than `Mask` has bits.
  template <typename Mask>
  [[nodiscard]] constexpr RowFlags<Mask> flags_of(Range own) const {
    RowFlags<Mask> flags;
    for (int64_t row = own.begin; row < own.end;) {
      const Stretch stretch = sequence_at(row);
      const Range sequence = stretch.rows;
      const int64_t stop = std::min(sequence.end, own.end);
      for (int64_t begin = chunk_begin(sequence, row); begin < stop; begin += chunk) {
        const int64_t place = reverse ? own.end - std::min(begin + chunk, sequence.end) : begin - own.begin;
        if (place >= 0) flags.head_flags |= Mask{1} << place;
      }
      if (!stretch.covered())
        flags.uncovered |= ((Mask{1} << (stop - row)) - 1) << (reverse ? own.end - stop : row - own.begin);
      row = stop;
    }
    return flags;
  }

 private:
  [[nodiscard]] constexpr Stretch sequence_at(int64_t row) const {
    return Sequences{rows, period, offsets}.around(row);
  }

  [[nodiscard]] constexpr int64_t chunk_begin(Range sequence, int64_t row) const {
    return row - sequence.begin < chunk ? sequence.begin : row - (row - sequence.begin) % chunk;
  }
};

}  // namespace fusekit::scan
