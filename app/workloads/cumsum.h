#pragma once

#include <cstdint>

#include "fusekit/cumsum.h"
#include "run/problem.h"

namespace fusekit::app {

struct Scan {
  Shape shape;
  std::int64_t dim = 0;
  CumsumOptions options = {};

  /// Unless empty, these offsets become a second input, `cu_seqlens`, in int64.
  Shape offsets = {};
};

Problem cumsum_problem(const Scan& scan, at::ScalarType dtype);

}  // namespace fusekit::app
