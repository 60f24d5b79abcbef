// Judges one computed tensor against its fp64 reference, a slice at a time.
#pragma once

#include <cstdint>
#include <string>

#include "run/problem.h"

namespace fusekit::app {

/// The relative error of one rounding to `dtype` (or to TF32, where the problem may use it), plus that of the problem's
/// longest sum in fp32. Every tolerance is a multiple of this unit.
double error_unit(const Problem& problem, at::ScalarType dtype, c10::Device device);

/// A slice of a reference result, with what all comparisons against it share.
class Expected {
 public:
  Expected(const at::Tensor& exact, const Operand& operand);

 private:
  friend class Comparison;
  at::Tensor exact_;
  double scale_ = 0;       // the root mean square, unless that is far below the operand's usual size
  at::Tensor magnitudes_;  // |exact| + scale: what an element's error is relative to
};

class Comparison {
 public:
  void add(const at::Tensor& got, const Expected& expected);

  /// The norm of the error over the norm of the reference. NaN or infinite if any element is.
  [[nodiscard]] double relative_error() const;

  /// Says how the error exceeds the bounds that follow from `unit`, or returns "" if it does not.
  [[nodiscard]] std::string objection(double unit) const;

 private:
  double elements_ = 0;
  double error_squares_ = 0;
  double scale_squares_ = 0;
  double worst_element_ = 0;
};

}  // namespace fusekit::app
