#pragma once

#include "run/problem.h"

namespace fusekit::app {

struct TokenMix {
  std::int64_t batch, length, width;
  int mixes = 6;
  unsigned fp32_mixes = 0;  ///< bit i makes mix i fp32
  bool flat_mixes = false;  ///< `[C]` rather than `[1, 1, C]`
  bool previous = false;
  Shape offsets = {};  ///< of packed sequences
};

Problem token_mix_problem(const TokenMix& mix, at::ScalarType dtype);

}  // namespace fusekit::app
