// Helpers for a problem's `magnitude` and `tolerance`.
#pragma once

#include <ATen/core/Tensor.h>

#include <cmath>
#include <cstdint>

namespace fusekit::app {

/// The largest relative error of one rounding to `dtype`. TF32 has fp16's.
constexpr double unit_roundoff(at::ScalarType dtype) {
  if (dtype == at::kBFloat16) return 0x1p-8;
  if (dtype == at::kHalf) return 0x1p-11;
  return dtype == at::kFloat ? 0x1p-24 : 0x1p-53;
}

/// The unit roundoff of the arithmetic that an op does on `dtype`: fp32's, or fp64's for fp64.
constexpr double arithmetic_roundoff(at::ScalarType dtype) {
  return unit_roundoff(dtype == at::kDouble ? at::kDouble : at::kFloat);
}

/// The relative error of a few operations and a sum of `terms` terms. The roundings of a long sum add up like a random
/// walk; the worst case, linear in `terms`, would hide real faults.
inline double arithmetic_error(at::ScalarType dtype, double terms) {
  constexpr double kOperations = 16;
  return arithmetic_roundoff(dtype) * (kOperations + std::sqrt(terms));
}

/// `value`, with the derivative that `carrier` has.
inline at::Tensor with_slope_of(const at::Tensor& value, const at::Tensor& carrier) {
  return value.detach().add(carrier.sub(carrier.detach()));
}

/// `|x|`, with derivative +1 everywhere.
inline at::Tensor rising_abs(const at::Tensor& x) { return with_slope_of(x.abs(), x); }

}  // namespace fusekit::app
