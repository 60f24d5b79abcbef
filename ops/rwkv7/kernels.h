// Tensors as the recurrent kernels and the decode kernel take them, and the latter's launcher.
#pragma once

#include <array>
#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"
#include "rwkv7/inputs.h"

namespace fusekit::rwkv7 {

/// An input with any strides, which count elements: tokens as `[B, T, H, D]`, a state as `[N, H, D, D]`, and a
/// parameter as `[1, 1, H, D]`. A null input reads as 0.
struct Strided {
  const void* data = nullptr;
  DType dtype = DType::Float;
  std::array<int64_t, 4> strides = {};
};

/// A contiguous output. A null output drops what is written to it.
struct Dense {
  void* data = nullptr;
  DType dtype = DType::Float;
};

/// One token of each sequence, for either op.
struct DecodeProblem {
  static constexpr int kLargestSize = 128;
  static constexpr int kSizeMultiple = vector_length(DType::Float);

  std::array<Strided, kMixInputs> inputs;
  bool is_mix;
  float eps;
  const float* state;  ///< contiguous and aligned, or null
  float* last_state;
  Dense y;
  unsigned sequences, heads;
  int size;
};

void launch_decode(const DecodeProblem& problem, const Stream& stream);

}  // namespace fusekit::rwkv7
