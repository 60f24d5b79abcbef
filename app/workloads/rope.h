// rope, with and without the heads' norms.
#pragma once

#include <cstdint>

#include "fusekit/ops.h"
#include "run/problem.h"

namespace fusekit::app {

struct Rope {
  /// The shape of `cos` and `sin`: `[T, R/2]`, `[1, T, R/2]` or `[B, T, R/2]`.
  enum class Angles : std::uint8_t { Shared, SharedWithBatchDim, PerSequence };

  std::int64_t batch = 1;
  std::int64_t length = 1;
  std::int64_t q_heads = 1;
  std::int64_t k_heads = 1;
  std::int64_t dim = 2;
  std::int64_t pairs = dim / 2;
  bool interleaved = false;
  bool q_norm = true;
  bool k_norm = true;
  bool fp32_weights = false;
  bool fp32_angles = true;
  Angles angles = Angles::Shared;
  double eps = kDefaultEps;
};

/// The inputs are `q`, `k`, `cos` and `sin`, and then the norm weights that there are.
Problem rope_problem(const Rope& rope, at::ScalarType dtype);

}  // namespace fusekit::app
