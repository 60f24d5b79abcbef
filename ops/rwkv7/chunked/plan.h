// How the chunked kernels of wkv7 divide their work. A CTA walks through one segment of one head, chunk by chunk.
//
// A sequence is one segment where there are heads enough to fill the GPU. Otherwise it is cut, and the state at each
// cut is found first: the step over a segment is S <- M S + L, one kernel finds every M and L, and a second chains
// them.
//
// Packed sequences are known only on the device. So the CTAs and the checkpoints are numbered by slots, of which a few
// stay empty, and which need no prefix sum over the sequences. The functions are constexpr to run on the GPU too.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/arithmetic.h"
#include "common/sequences.h"
#include "common/stream.h"

namespace fusekit::rwkv7::chunked {

/// Tokens in a chunk: one tensor-core tile.
inline constexpr int kChunk = 16;

enum class Direction { Forward, Backward };

/// The CTAs that an SM holds, as the kernels' launch bounds promise.
constexpr int resident_ctas(Direction direction, int dim) {
  return dim > 64 ? 1 : direction == Direction::Forward ? 3 : 2;
}

struct Segment {
  int64_t sequence = -1;  ///< negative for an empty slot
  Range rows;
  Range whole;  ///< the sequence's rows

  [[nodiscard]] constexpr bool exists() const { return sequence >= 0; }
};

struct Plan {
  Sequences sequences;
  int64_t count = 0;           ///< of sequences
  int64_t segment_length = 0;  ///< whole chunks
  int64_t longest_whole = 0;   ///< a longer sequence is cut

  [[nodiscard]] constexpr bool cuts() const { return sequences.length > longest_whole; }
  [[nodiscard]] constexpr int64_t segment_slots() const { return slots(segment_length); }
  [[nodiscard]] constexpr int64_t checkpoint_slots() const { return slots(kChunk); }

  /// Cuts lie a segment or more apart.
  [[nodiscard]] constexpr int64_t cut_slots() const { return cuts() ? cut_slot(sequences.rows) + 1 : 0; }
  [[nodiscard]] constexpr int64_t cut_slot(int64_t boundary) const { return boundary / segment_length; }

  [[nodiscard]] constexpr int64_t first_checkpoint(const Segment& segment) const {
    return first_slot(segment.sequence, kChunk) + (segment.rows.begin - segment.whole.begin) / kChunk;
  }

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

 private:
  /// With a slot for every `piece` tokens of a sequence. A packed sequence gets one more, as it may end within a piece.
  [[nodiscard]] constexpr int64_t first_slot(int64_t sequence, int64_t piece) const {
    return sequences.packed() ? sequences.rows_of(sequence).begin / piece + sequence
                              : sequence * ceil_div(sequences.length, piece);
  }

  [[nodiscard]] constexpr int64_t slots(int64_t piece) const {
    return sequences.packed() ? sequences.rows / piece + count : count * ceil_div(sequences.length, piece);
  }
};

/// For at least one sequence and one token.
Plan make_plan(const Sequences& sequences, int heads, int dim, Direction direction, const DeviceInfo& device);

/// The shared memory to ask for, at least `needed`, so that the SMs take even shares of `ctas` in waves of even size.
/// Under PDL the first SMs to come free would otherwise fill up, and the others stay idle for the whole kernel.
int shared_bytes_to_spread(int needed, int64_t ctas, int resident, const DeviceInfo& device);

}  // namespace fusekit::rwkv7::chunked
