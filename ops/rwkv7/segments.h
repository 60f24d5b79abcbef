// Sequences cut into segments, which CTAs can take side by side.
//
// Packed sequences are known only on the device. So the segments are numbered by slots, of which a few stay empty, and
// which need no prefix sum over the sequences. The functions are constexpr to run on the GPU too.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/arithmetic.h"
#include "common/sequences.h"

namespace fusekit::rwkv7 {

struct Segment {
  int64_t sequence = -1;  ///< negative for an empty slot
  Range rows;
  Range whole;  ///< the sequence's rows

  [[nodiscard]] constexpr bool exists() const { return sequence >= 0; }
};

struct Segments {
  Sequences sequences;
  int64_t count = 0;  ///< of sequences
  int64_t segment_length = 0;
  int64_t longest_whole = 0;  ///< a longer sequence is cut

  [[nodiscard]] constexpr int64_t segment_slots() const { return slots(segment_length); }

  /// Segment `index` of `sequence`. An empty sequence has one, which passes its state on.
  [[nodiscard]] constexpr Segment segment(int64_t sequence, int64_t index) const {
    const Range whole = sequences.rows_of(sequence);
    if (whole.end - whole.begin <= longest_whole) return index == 0 ? Segment{sequence, whole, whole} : Segment{};
    const int64_t begin = whole.begin + index * segment_length;
    if (index < 0 || begin >= whole.end) return {};
    return {sequence, {begin, std::min(begin + segment_length, whole.end)}, whole};
  }

  [[nodiscard]] constexpr Segment segment_in(int64_t slot) const {
    int64_t sequence = 0;
    if (sequences.packed()) {
      for (int64_t beyond = count; beyond - sequence > 1;) {
        const int64_t middle = (sequence + beyond) >> 1;
        (first_slot(middle, segment_length) <= slot ? sequence : beyond) = middle;
      }
    } else {
      sequence = slot / ceil_div(sequences.length, segment_length);
    }
    return segment(sequence, slot - first_slot(sequence, segment_length));
  }

  /// With a slot for every `piece` tokens of a sequence. A packed sequence gets one more, as it may end within a piece.
  [[nodiscard]] constexpr int64_t first_slot(int64_t sequence, int64_t piece) const {
    return sequences.packed() ? sequences.rows_of(sequence).begin / piece + sequence
                              : sequence * ceil_div(sequences.length, piece);
  }

  [[nodiscard]] constexpr int64_t slots(int64_t piece) const {
    return sequences.packed() ? sequences.rows / piece + count : count * ceil_div(sequences.length, piece);
  }
};

}  // namespace fusekit::rwkv7
