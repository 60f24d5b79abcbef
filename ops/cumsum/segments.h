// The head flags of the segmented scan: the rows at which a sum restarts. Each thread works out the flags of its own
// rows, so there is no table to build or to go stale. The functions are constexpr to run on the GPU and, for tests, on
// the CPU.
#pragma once

#include <algorithm>
#include <cstdint>

namespace fusekit::scan {

/// cu_seqlens, which may hold anything.
struct Offsets {
  const void* data = nullptr;  ///< null without cu_seqlens
  int64_t count = 0;
  int64_t stride = 1;
  bool wide = false;  ///< int64 rather than int32

  constexpr int64_t operator[](int64_t index) const {
    return wide ? static_cast<const int64_t*>(data)[index * stride] : static_cast<const int32_t*>(data)[index * stride];
  }
};

/// The rows `[begin, end)`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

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
      const auto [sequence, covered] = sequence_at(row);
      const int64_t stop = std::min(sequence.end, own.end);
      for (int64_t begin = chunk_begin(sequence, row); begin < stop; begin += chunk) {
        const int64_t place = reverse ? own.end - std::min(begin + chunk, sequence.end) : begin - own.begin;
        if (place >= 0) flags.head_flags |= Mask{1} << place;
      }
      if (!covered) flags.uncovered |= ((Mask{1} << (stop - row)) - 1) << (reverse ? own.end - stop : row - own.begin);
      row = stop;
    }
    return flags;
  }

 private:
  struct Sequence {
    Range rows;
    bool covered = true;
  };

  /// Even with offsets out of order or range, the result holds `row` and lies within `[0, rows)`.
  [[nodiscard]] constexpr Sequence sequence_at(int64_t row) const {
    if (offsets.data == nullptr) {
      const int64_t begin = row < period ? 0 : row - row % period;
      return {{begin, begin + period}, true};
    }
    Range found{0, rows};
    int64_t low = 0;
    for (int64_t high = offsets.count; low < high;) {
      const int64_t middle = (low + high) >> 1;
      if (const int64_t offset = offsets[middle]; offset <= row) {
        found.begin = std::max(found.begin, offset);
        low = middle + 1;
      } else {
        found.end = std::min(found.end, offset);
        high = middle;
      }
    }
    return {found, low > 0 && low < offsets.count};
  }

  [[nodiscard]] constexpr int64_t chunk_begin(Range sequence, int64_t row) const {
    return row - sequence.begin < chunk ? sequence.begin : row - (row - sequence.begin) % chunk;
  }
};

}  // namespace fusekit::scan
