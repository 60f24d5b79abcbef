// How many tokens have their logits in memory at once. A pure function of the shape, as the Meta kernel needs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "common/arithmetic.h"
#include "loss/segments.h"

namespace fusekit {

/// Rows of logits, and rows of x and its gradient, start at multiples of this many elements.
inline constexpr int64_t kLogitsMultiple = 64;
inline constexpr int64_t kWidthMultiple = 8;

struct ChunkPlan {
  /// Up to this many tokens are one chunk. Such a call needs no fp32 copy of the weight's gradient, and spends that
  /// memory on logits.
  int64_t most_in_one;
  /// A chunk's tokens otherwise: a power of two, so that dgrad's tiles fill whole waves for the usual widths.
  int64_t rows;
};

/// `matrices` is 2 where the soft cap's tanh is stored too.
constexpr ChunkPlan plan_chunks(int64_t width, int64_t vocabulary, int64_t element_bytes, int matrices) {
  constexpr int64_t kScratchBytes = 920'000'000;
  constexpr int64_t kFloatBytes = sizeof(float);
  constexpr int64_t kBookkeepingBytes = 64;
  const int64_t row_bytes = matrices * element_bytes * round_up(vocabulary, kLogitsMultiple) +
                            (int64_t{sizeof(Segment)} + kFloatBytes) * ceil_div(vocabulary, kLeastSegmentColumns) +
                            (element_bytes + kFloatBytes) * round_up(width, kWidthMultiple) + kBookkeepingBytes;
  const auto rows = static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(kScratchBytes / row_bytes, 1)));
  return {std::max(rows, (kScratchBytes + kFloatBytes * vocabulary * width) / row_bytes), rows};
}

}  // namespace fusekit
