#include "run/comparison.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/sub.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <sstream>

namespace fusekit::app {
namespace {

constexpr double kBf16Roundoff = 0x1p-8;
constexpr double kFp16Roundoff = 0x1p-11;  // TF32's too
constexpr double kFp32Roundoff = 0x1p-24;

// One rounding errs by 0.4 units in root mean square, and a gradient passes through up to four. The worst of a billion
// elements lies six deviations out.
constexpr double kNormUnits = 2;
constexpr double kElementUnits = 8;

double roundoff(at::ScalarType dtype) {
  if (dtype == at::kBFloat16) return kBf16Roundoff;
  return dtype == at::kHalf ? kFp16Roundoff : kFp32Roundoff;
}

/// Below this a number has fewer bits than its type's roundoff supposes.
double smallest_normal(at::ScalarType dtype) { return dtype == at::kHalf ? 0x1p-14 : 0x1p-126; }

double norm(const at::Tensor& tensor, double order = 2) { return at::linalg_vector_norm(tensor, order).item<double>(); }

std::string too_large(const char* what, double error, double bound) {
  std::ostringstream text;
  text << std::setprecision(2) << what << ' ' << error << " exceeds " << bound;
  return text.str();
}

}  // namespace

double error_unit(const Problem& problem, at::ScalarType dtype, c10::Device device) {
  constexpr double kSteps = 4;  // of fp32 arithmetic around the sum, such as rsqrt or erf
  const double rounding = problem.tf32 && device.is_cuda() ? std::max(roundoff(dtype), kFp16Roundoff) : roundoff(dtype);
  return rounding + kFp32Roundoff * (kSteps + std::sqrt(problem.longest_sum));
}

Expected::Expected(const at::Tensor& exact, const Operand& operand) : exact_(exact.detach()) {
  if (exact_.numel() == 0) return;
  const double root_mean_square = norm(exact_) / std::sqrt(static_cast<double>(exact_.numel()));
  scale_ = std::max({root_mean_square, operand.usual_size / 2, smallest_normal(operand.dtype)});
  magnitudes_ = exact_.abs().add_(scale_);
}

void Comparison::add(const at::Tensor& got, const Expected& expected) {
  if (got.numel() == 0) return;
  const auto elements = static_cast<double>(got.numel());
  const at::Tensor error = at::sub(got, expected.exact_);
  elements_ += elements;
  scale_squares_ += elements * expected.scale_ * expected.scale_;
  error_squares_ += std::pow(norm(error), 2);
  const double worst = norm(error.div_(expected.magnitudes_), std::numeric_limits<double>::infinity());
  worst_element_ = std::max(worst_element_, worst);
}

double Comparison::relative_error() const { return elements_ == 0 ? 0 : std::sqrt(error_squares_ / scale_squares_); }

std::string Comparison::objection(double unit) const {
  if (elements_ == 0) return "";
  if (!std::isfinite(relative_error())) return "NaN, infinite or unwritten elements";
  // Few elements do not average out, so the bound widens to the element's bound for a single one.
  const double norm_bound = unit * (kNormUnits + (kElementUnits - kNormUnits) / std::sqrt(elements_));
  if (relative_error() > norm_bound) return too_large("relative error", relative_error(), norm_bound);
  if (worst_element_ > kElementUnits * unit) {
    return too_large("one element's relative error", worst_element_, kElementUnits * unit);
  }
  return "";
}

}  // namespace fusekit::app
