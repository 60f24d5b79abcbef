// Compares one computed tensor with its fp64 reference, a slice at a time. docs/timing.md gives the bounds.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "run/operand.h"

namespace fusekit::app {

/// Where a result may be NaN or infinite.
enum class NonFinite : std::uint8_t {
  kNowhere,
  kSameAsReference,

  /// Wherever the reference is either. In a gradient, the order of the algebra decides between NaN and infinity.
  kEitherKind,
};

/// The statistical bound on a relative norm, in multiples of `Bounds::unit`. One rounding errs by 0.4 units in root
/// mean square, and a gradient passes through up to four.
inline constexpr double kNormUnits = 2;

/// How far one tensor may be from its reference. Where both kinds of bound are set, the tensor must meet both.
struct Bounds {
  at::ScalarType dtype = at::kFloat;
  NonFinite non_finite = NonFinite::kNowhere;

  /// The statistical bounds are multiples of this relative error. They suppose that the elements are alike in size.
  std::optional<double> unit = std::nullopt;
  double usual_size = 0;

  /// How many times the usual element's error the worst element may have, beyond what chance gives.
  double unevenness = 1;

  /// The componentwise bound: one rounding to `dtype`, plus this much of each element's magnitude.
  std::optional<double> tolerance = std::nullopt;

  /// The componentwise bound's counterpart for the relative norm, which one rounding is added to.
  double norm_tolerance = std::numeric_limits<double>::infinity();

  /// How many times a value on the way to an element may have been rounded into the subnormal range of `dtype`.
  double underflows = 1;

  /// The whole tensor's, so that a message can point out a wrong tail. May be empty.
  Shape shape = {};
};

/// A slice of a reference result, with what all comparisons under the same bounds share.
struct Expected {
  /// `magnitude` is needed only for a componentwise bound.
  Expected(const at::Tensor& reference, const at::Tensor& magnitude, const Bounds& bounds);

  at::Tensor exact;
  at::Tensor allowed;  ///< the largest error of each element
  double norm = 0;
  double scale = 0;  ///< the root mean square, unless that is far below the usual size
};

class Comparison {
 public:
  explicit Comparison(Bounds bounds) : bounds_(std::move(bounds)) {}

  /// `origin` is the index of the slice's first element in the whole tensor, or empty for the whole tensor.
  void add(const at::Tensor& got, const Expected& expected, const Shape& origin = {});

  /// The norm of the error over the norm of the reference. NaN or infinite if any element's error is.
  [[nodiscard]] double relative_error() const;

  /// Says how the tensor exceeds its bounds, or returns "" if the tensor is within them.
  [[nodiscard]] std::string objection() const;

 private:
  [[nodiscard]] std::string objection_to_norm() const;

  Bounds bounds_;
  double elements_ = 0;
  double error_squares_ = 0;
  double exact_squares_ = 0;
  double scale_squares_ = 0;
  std::string objection_to_elements_;  // from the first slice that has a wrong element
};

/// True where the two are equal or both NaN.
at::Tensor identical(const at::Tensor& got, const at::Tensor& want);

/// Describes the elements marked `wrong`: their count, the box around them (which often gives a tile away), and the
/// worst. All other tensors are fp64.
std::string describe_wrong(const at::Tensor& wrong, const at::Tensor& got, const at::Tensor& want,
                           const at::Tensor& allowed, const Shape& origin = {});

}  // namespace fusekit::app
