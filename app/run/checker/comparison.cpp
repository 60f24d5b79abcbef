#include "run/checker/comparison.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "run/checker/magnitude.h"

namespace fusekit::app {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The worst of a billion elements lies six deviations out.
constexpr double kElementUnits = 8;

/// With fewer elements, chance cancellation moves a relative norm too far for `Bounds::norm_tolerance`.
constexpr double kElementsForNorm = 64;

/// Below this, a number has fewer bits than its dtype's roundoff supposes.
double smallest_normal(at::ScalarType dtype) {
  if (dtype == at::kHalf) return 0x1p-14;
  return dtype == at::kDouble ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

/// fp16 has to keep its subnormals, and the wider dtypes may flush theirs.
double underflow_error(const Bounds& bounds) {
  return bounds.underflows * (bounds.dtype == at::kHalf ? 0x1p-24 : smallest_normal(bounds.dtype));
}

at::Tensor norm_of(const at::Tensor& tensor, double order = 2) { return at::linalg_vector_norm(tensor, order); }

at::Tensor wrong_elements(const at::Tensor& got, const Expected& expected, const Bounds& bounds) {
  const at::Tensor error = got.sub(expected.exact).abs_();
  const at::Tensor too_far = error.gt(expected.allowed);
  if (bounds.non_finite == NonFinite::kNowhere) return too_far.logical_or(error.isfinite().logical_not());

  // A finite result that a non-finite term went into, such as relu(-inf), has no bound but being finite.
  const at::Tensor not_finite = got.isfinite().logical_not();
  const at::Tensor rounded = expected.exact.to(bounds.dtype).to(at::kDouble);
  const at::Tensor right_kind = bounds.non_finite == NonFinite::kEitherKind ? not_finite : identical(got, rounded);
  return too_far.logical_or(not_finite).where(rounded.isfinite(), right_kind.logical_not());
}

std::string index_text(const at::Tensor& index, const Shape& origin) {
  const at::Tensor host = index.cpu().contiguous();
  Shape place(host.const_data_ptr<std::int64_t>(), host.const_data_ptr<std::int64_t>() + host.numel());
  for (std::size_t dim = 0; dim < origin.size(); ++dim) place[dim] += origin[dim];
  return c10::str(at::IntArrayRef(place));
}

/// A remark for wrong elements that all lie at the end of one dimension, as from a last block or vector, or else "".
std::string describe_tail(const at::Tensor& wrong, const Shape& shape, const Shape& origin) {
  const at::Tensor places = wrong.nonzero();
  for (auto dim = std::ssize(shape) - 1; dim >= 0; --dim) {
    const std::int64_t end = shape[dim] - (origin.empty() ? 0 : origin[dim]);
    const std::int64_t length = end - places.select(1, dim).min().item<std::int64_t>();
    if (places.select(1, dim).max().item<std::int64_t>() + 1 < end || length > shape[dim] / 2) continue;
    return c10::str("; a wrong tail: the last ", length, " of ", shape[dim], " in dimension ", dim);
  }
  return "";
}

std::string relative_error_exceeds(double error, double bound) {
  std::ostringstream text;
  text << std::setprecision(2) << "relative error " << error << " exceeds " << bound;
  return text.str();
}

}  // namespace

Expected::Expected(const at::Tensor& reference, const at::Tensor& magnitude, const Bounds& bounds)
    : exact(reference.detach()) {
  if (exact.numel() == 0) return;
  norm = norm_of(exact).item<double>();
  if (!std::isfinite(norm)) norm = norm_of(exact.nan_to_num(0, 0, 0)).item<double>();
  const double root_mean_square = norm / std::sqrt(static_cast<double>(exact.numel()));
  scale = std::max({root_mean_square, bounds.usual_size / 2, smallest_normal(bounds.dtype)});

  if (bounds.unit) allowed = exact.abs().add_(scale).mul_(kElementUnits * bounds.unevenness * *bounds.unit);
  if (bounds.tolerance) {
    const double rounding = unit_roundoff(bounds.dtype);
    const at::Tensor componentwise = exact.abs()
                                         .mul_(rounding)
                                         .add_(magnitude, /*alpha=*/*bounds.tolerance * (1 + rounding))
                                         .add_(underflow_error(bounds));
    allowed = allowed.defined() ? allowed.fmin(componentwise) : componentwise;
  }
}

void Comparison::add(const at::Tensor& got, const Expected& expected, const Shape& origin) {
  if (got.numel() == 0) return;
  const at::Tensor moved = got.detach().to(expected.exact.device());
  const at::Tensor error = moved.sub(expected.exact);
  const at::Tensor error_norm = norm_of(error);
  const at::Tensor summary = at::stack({error_norm, norm_of(error.div_(expected.allowed), kInfinity)}).cpu();
  const auto [norm, worst_share] = std::pair(summary[0].item<double>(), summary[1].item<double>());

  const auto elements = static_cast<double>(got.numel());
  elements_ += elements;
  error_squares_ += norm * norm;
  exact_squares_ += expected.norm * expected.norm;
  scale_squares_ += elements * expected.scale * expected.scale;
  if ((worst_share <= 1 && std::isfinite(norm)) || !objection_to_elements_.empty()) return;

  const at::Tensor wide = moved.to(at::kDouble);
  const at::Tensor wrong = wrong_elements(wide, expected, bounds_);
  if (!wrong.any().item<bool>()) return;
  const bool all_finite = wide.masked_select(wrong).isfinite().all().item<bool>();
  objection_to_elements_ =
      c10::str(all_finite ? "one element or more is off: " : "NaN, infinite or unwritten elements: ",
               describe_wrong(wrong, wide, expected.exact, expected.allowed, origin),
               describe_tail(wrong, bounds_.shape, origin));
}

double Comparison::relative_error() const {
  return error_squares_ == 0 ? 0 : std::sqrt(error_squares_ / scale_squares_);
}

std::string Comparison::objection() const {
  const std::string to_norm = objection_to_norm();
  return to_norm + (to_norm.empty() || objection_to_elements_.empty() ? "" : "; ") + objection_to_elements_;
}

std::string Comparison::objection_to_norm() const {
  // Whether a non-finite element is right is decided element by element.
  if (elements_ == 0 || !std::isfinite(error_squares_)) return "";
  if (bounds_.unit) {
    // Few elements do not average out, so the bound widens to the element's bound for a single element.
    const double bound = *bounds_.unit * (kNormUnits + (kElementUnits - kNormUnits) / std::sqrt(elements_));
    if (relative_error() > bound) return relative_error_exceeds(relative_error(), bound);
  }
  const double bound = unit_roundoff(bounds_.dtype) + bounds_.norm_tolerance;
  const double error = std::sqrt(error_squares_);
  const double exact = std::sqrt(exact_squares_);
  const bool too_large = error > bound * exact + underflow_error(bounds_) * std::sqrt(elements_);
  return too_large && elements_ >= kElementsForNorm ? relative_error_exceeds(error / exact, bound) : "";
}

at::Tensor identical(const at::Tensor& got, const at::Tensor& want) {
  return got.eq(want).logical_or(got.isnan().logical_and(want.isnan()));
}

std::string describe_wrong(const at::Tensor& wrong, const at::Tensor& got, const at::Tensor& want,
                           const at::Tensor& allowed, const Shape& origin) {
  const at::Tensor places = wrong.nonzero();
  const at::Tensor badness = got.sub(want).abs().div(allowed).nan_to_num(kInfinity, kInfinity).masked_select(wrong);
  const auto worst = badness.argmax().item<std::int64_t>();
  const auto at_worst = [&](const at::Tensor& values) { return values.masked_select(wrong)[worst].item<double>(); };
  std::ostringstream text;
  text << std::setprecision(9) << places.size(0) << " of " << wrong.numel() << " wrong ("
       << got.isnan().logical_and(wrong).sum().item<std::int64_t>() << " NaN) within "
       << index_text(places.amin(0), origin) << ".." << index_text(places.amax(0), origin) << "; worst at "
       << index_text(places[worst], origin) << ": got " << at_worst(got) << ", wanted " << at_worst(want)
       << std::setprecision(3) << " +- " << at_worst(allowed);
  return text.str();
}

}  // namespace fusekit::app
