// How the chunked kernels of wkv7 divide their work. A CTA walks through one segment of one head, chunk by chunk.
//
// A sequence is one segment where there are heads enough to fill the GPU. Otherwise it is cut, and the state at each
// cut is found first: the step over a segment is S <- M S + L, one kernel finds every M and L, and a second chains
// them.
#pragma once

#include <cstdint>

#include "common/stream.h"
#include "rwkv7/segments.h"

namespace fusekit::rwkv7::chunked {

/// Tokens in a chunk: one tensor-core tile.
inline constexpr int kChunk = 16;

enum class Direction { Forward, Backward };

/// The CTAs that an SM holds, as the kernels' launch bounds promise.
constexpr int resident_ctas(Direction direction, int dim) {
  return dim > 64 ? 1 : direction == Direction::Forward ? 3 : 2;
}

/// A segment is whole chunks, unless it ends its sequence.
struct Plan : Segments {
  [[nodiscard]] constexpr bool cuts() const { return sequences.length > longest_whole; }
  [[nodiscard]] constexpr int64_t checkpoint_slots() const { return slots(kChunk); }

  /// Cuts lie a segment or more apart.
  [[nodiscard]] constexpr int64_t cut_slots() const { return cuts() ? cut_slot(sequences.rows) + 1 : 0; }
  [[nodiscard]] constexpr int64_t cut_slot(int64_t boundary) const { return boundary / segment_length; }

  [[nodiscard]] constexpr int64_t first_checkpoint(const Segment& segment) const {
    return first_slot(segment.sequence, kChunk) + (segment.rows.begin - segment.whole.begin) / kChunk;
  }
};

/// For at least one sequence and one token.
Plan make_plan(const Sequences& sequences, int heads, int dim, Direction direction, const DeviceInfo& device);

}  // namespace fusekit::rwkv7::chunked
