// The sequences of a `[B, T, ...]` tensor: one in each batch entry, or those that cu_seqlens packs into a single entry.
// The functions are constexpr to run on the GPU and on the CPU.
#pragma once

#include <cstdint>

namespace fusekit {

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

/// A sequence, or a gap that no sequence covers.
struct Stretch {
  Range rows;
  int64_t sequence = -1;  ///< negative for a gap

  [[nodiscard]] constexpr bool covered() const { return sequence >= 0; }
};

/// Rows are tokens, numbered through the whole batch. Even with offsets out of order or range, every result lies within
/// `[0, rows)`.
struct Sequences {
  int64_t rows = 0;    ///< B * T
  int64_t length = 0;  ///< T
  Offsets offsets;

  [[nodiscard]] constexpr bool packed() const { return offsets.data != nullptr; }

  [[nodiscard]] constexpr Range rows_of(int64_t sequence) const {
    if (!packed()) return {sequence * length, (sequence + 1) * length};
    const int64_t begin = clamped(offsets[sequence], 0);
    return {begin, clamped(offsets[sequence + 1], begin)};
  }

  /// The stretch that holds `row`.
  [[nodiscard]] constexpr Stretch around(int64_t row) const {
    if (!packed()) {
      const int64_t sequence = row < length ? 0 : row / length;
      return {rows_of(sequence), sequence};
    }
    Range found{0, rows};
    int64_t low = 0;
    for (int64_t high = offsets.count; low < high;) {
      const int64_t middle = (low + high) >> 1;
      if (const int64_t offset = offsets[middle]; offset <= row) {
        if (offset > found.begin) found.begin = offset;
        low = middle + 1;
      } else {
        if (offset < found.end) found.end = offset;
        high = middle;
      }
    }
    return {found, low < offsets.count ? low - 1 : -1};
  }

 private:
  /// std::clamp's references would put its arguments in a kernel's local memory.
  [[nodiscard]] constexpr int64_t clamped(int64_t row, int64_t least) const {
    return row < least ? least : row > rows ? rows : row;
  }
};

}  // namespace fusekit
