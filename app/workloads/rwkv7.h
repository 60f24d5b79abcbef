#pragma once

#include "run/problem.h"

namespace fusekit::app {

/// A case of wkv7 or of rwkv7_mix.
struct Rwkv7 {
  /// Up to this length the reference is the loop over tokens, which takes any decay. Past it, the reference takes
  /// chunks.
  static constexpr std::int64_t kLongestLoop = 80;

  bool mix = false;
  std::int64_t batch, length, heads, dim;
  bool state = false;
  bool fp32_decay = false;
  bool fp32_parameters = false;
  bool flat_parameters = false;  ///< `[H * D]` rather than `[H, D]`; the case is then checked whole
  Shape offsets = {};            ///< of packed sequences
  double eps = 64e-5;
};

/// The inputs are those of the schema, and then the state and cu_seqlens if the case has them.
Problem rwkv7_problem(const Rwkv7& rwkv, at::ScalarType dtype);

}  // namespace fusekit::app
