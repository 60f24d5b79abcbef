// Operands for products that must be exact, and must read nothing beside their operands.
#pragma once

#include <ATen/ATen.h>

#include <cmath>
#include <cstdint>
#include <utility>

namespace fusekit::test {

/// Small integers, whose sums are exact, in a frame of NaN. The pitch is `margin` past a multiple of 8.
inline at::Tensor framed(std::int64_t rows, std::int64_t columns, std::int64_t margin, bool row_major = true,
                         at::ScalarType dtype = at::kHalf) {
  if (!row_major) std::swap(rows, columns);
  const at::Tensor frame = at::full({rows + 2, columns / 8 * 8 + 16 + margin}, NAN, at::device(at::kCUDA).dtype(dtype));
  const at::Tensor inside = frame.narrow(0, 1, rows).narrow(1, margin, columns).random_(-1, 2);
  return row_major ? inside : inside.t();
}

}  // namespace fusekit::test
