// The recurrent path of wkv7: token by token in fp32, for any dtype and layout.
//
// A first kernel copies each token of each head into a record (records.cu). The state's columns do not mix, so a second
// kernel takes them through a sequence side by side (columns.cu). For the backward it takes the state's gradient back
// as well, and leaves checkpoints of both. Given what a and b read there, the rows do not mix either, and a third
// kernel takes all rows of all segments side by side (rows.cu).
#pragma once

#include <array>
#include <cstdint>

#include "common/stream.h"
#include "rwkv7/segments.h"

namespace fusekit::rwkv7::recurrent {

inline constexpr int kLargestSize = 1024;
inline constexpr std::array kPaddedSizes = {16, 32, 48, 64, 96, 128, 192, 256, 512, kLargestSize};
inline constexpr int kSegmentLength = 32;

/// A record has these vectors, each of the padded size, after a sector of scalars. The forward needs those before
/// `kDy`.
enum Vector : std::uint8_t { kQuery, kKey, kValue, kErase, kAdd, kDecayHigh, kDecayLow, kDy, kU, kDu };
enum Scalar : std::uint8_t { kRDotK, kRDotB, kScalars = 8 };

constexpr int floats_before(Vector vector, int padded_size) { return kScalars + vector * padded_size; }

/// Scratch memory holds the records, and for the backward two checkpoints for each segment of each head.
struct Plan {
  Segments segments;
  int64_t heads = 0;  ///< that go together, in the same scratch memory
  int size = 0;
  int padded_size = 0;  ///< one of kPaddedSizes
  bool backward = false;

  [[nodiscard]] constexpr int record_floats() const { return kScalars + (backward ? kDu + 1 : kDy) * padded_size; }
  [[nodiscard]] constexpr int state_floats() const { return size * padded_size; }
  [[nodiscard]] constexpr int64_t records() const { return segments.sequences.rows * heads; }

  [[nodiscard]] constexpr int64_t record_offset(int64_t row, int64_t head) const {
    return (head * segments.sequences.rows + row) * record_floats();
  }

  /// The state before the segment in `slot`. The gradient of the state after that segment follows.
  [[nodiscard]] constexpr int64_t checkpoint_offset(int64_t slot, int64_t head) const {
    return records() * record_floats() + (slot * heads + head) * 2 * state_floats();
  }

  [[nodiscard]] constexpr int64_t scratch_floats() const {
    return checkpoint_offset(backward ? segments.segment_slots() : 0, 0);
  }
};

/// For at least one token, sequence and head.
Plan make_plan(const Sequences& sequences, int64_t count, int64_t heads, int size, bool backward,
               const DeviceInfo& device);

}  // namespace fusekit::rwkv7::recurrent
