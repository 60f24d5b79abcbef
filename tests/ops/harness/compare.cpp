#include "harness/compare.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iomanip>
#include <limits>
#include <sstream>

#include "harness/case.h"

namespace fusekit::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// With fewer elements, chance cancellation moves a relative norm too far.
constexpr std::int64_t kElementsForNorm = 64;

/// The error of an underflow. fp16 has to keep its subnormals; the wider types may flush theirs.
double underflow_error(at::ScalarType dtype) {
  if (dtype == at::kHalf) return 0x1p-24;
  return dtype == at::kDouble ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

std::string index_text(const at::Tensor& index) {
  const at::Tensor host = index.cpu().contiguous();
  return c10::str(at::IntArrayRef(host.const_data_ptr<std::int64_t>(), host.numel()));
}

/// Reports the elements marked `wrong`: how many, the box around them (which often gives a tile away), and the worst.
testing::AssertionResult report(const at::Tensor& wrong, const at::Tensor& got, const at::Tensor& want,
                                const at::Tensor& bound) {
  const at::Tensor places = wrong.nonzero();
  const at::Tensor badness = ((got - want).abs() / bound).nan_to_num(kInfinity, kInfinity).masked_select(wrong);
  const auto worst = badness.argmax().item<std::int64_t>();
  const auto at_worst = [&](const at::Tensor& values) { return values.masked_select(wrong)[worst].item<double>(); };
  std::ostringstream text;
  text << std::setprecision(9) << places.size(0) << " of " << wrong.numel() << " wrong ("
       << (got.isnan() & wrong).sum().item<std::int64_t>() << " NaN) within " << index_text(places.amin(0)) << ".."
       << index_text(places.amax(0)) << "; worst at " << index_text(places[worst]) << ": got " << at_worst(got)
       << ", wanted " << at_worst(want) << std::setprecision(3) << " +- " << at_worst(bound);
  return testing::AssertionFailure() << text.str();
}

at::Tensor identical(const at::Tensor& got, const at::Tensor& want) {
  return (got == want) | (got.isnan() & want.isnan());
}

at::Tensor bits(const at::Tensor& values) {
  const std::int64_t bytes = values.element_size();
  return values.detach().view(bytes == 2 ? at::kShort : bytes == 4 ? at::kInt : at::kLong);
}

testing::AssertionResult same_shape(const at::Tensor& got, const at::Tensor& want) {
  if (!got.defined()) return testing::AssertionFailure() << "is undefined";
  if (got.sizes() == want.sizes()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << c10::str("has shape ", got.sizes(), ", wanted ", want.sizes());
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace

testing::AssertionResult within(const at::Tensor& got, const at::Tensor& want, const Allowance& allowance) {
  if (auto shape = same_shape(got, want); !shape || want.numel() == 0) return shape;
  const at::ScalarType dtype = got.scalar_type();
  const double rounding = unit_roundoff(dtype);
  const double underflow = allowance.underflows * underflow_error(dtype);
  const at::Tensor wide = got.detach().to(want.device()).to(at::kDouble);
  const at::Tensor error = (wide - want).abs_();
  const at::Tensor bound = want.abs().add_(allowance.absolute).mul_(rounding).add_(allowance.absolute).add_(underflow);
  const at::Tensor summary = at::stack({(error / bound).max(), error.norm(), want.norm()}).cpu();
  const auto [excess, error_norm, norm] =
      std::tuple(summary[0].item<double>(), summary[1].item<double>(), summary[2].item<double>());

  if (!(excess <= 1.0) || !std::isfinite(error_norm)) {
    const at::Tensor rounded = want.to(dtype).to(at::kDouble);
    const at::Tensor right_if_special = allowance.any_non_finite ? ~wide.isfinite() : identical(wide, rounded);
    // A finite result that a non-finite term went into, such as relu(-inf), has no bound but being finite.
    const at::Tensor right_if_finite = wide.isfinite() & ~(error > bound);
    const at::Tensor wrong = ~at::where(rounded.isfinite(), right_if_finite, right_if_special);
    return wrong.any().item<bool>() ? report(wrong, wide, want, bound) : testing::AssertionSuccess();
  }
  const double limit = rounding + allowance.relative_norm;
  if (want.numel() >= kElementsForNorm && error_norm > limit * norm + underflow * std::sqrt(want.numel())) {
    return testing::AssertionFailure() << c10::str("relative norm of the error is ", error_norm / norm, ", over ",
                                                   limit);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult near(const at::Tensor& got, const at::Tensor& want, double tolerance) {
  if (!got.defined()) return testing::AssertionFailure() << "is undefined";
  const at::Tensor wide = got.detach().to(at::kDouble);
  const at::Tensor target = want.detach().to(wide.options()).expand_as(wide);
  const at::Tensor wrong = ~(identical(wide, target) | ((wide - target).abs() <= tolerance));
  if (!wrong.any().item<bool>()) return testing::AssertionSuccess();
  return report(wrong, wide, target, at::full_like(wide, tolerance));
}

testing::AssertionResult near(const at::Tensor& got, double want, double tolerance) {
  return near(got, at::scalar_tensor(want, at::kDouble), tolerance);
}

testing::AssertionResult same_bits(const at::Tensor& got, const at::Tensor& want) {
  if (auto shape = same_shape(got, want); !shape) return shape;
  if (got.dtype() != want.dtype())
    return testing::AssertionFailure() << c10::str("is ", got.dtype(), ", wanted ", want.dtype());
  if (at::equal(bits(got), bits(want))) return testing::AssertionSuccess();
  const at::Tensor wide = got.detach().to(at::kDouble);
  return report(bits(got) != bits(want), wide, want.detach().to(at::kDouble), at::zeros_like(wide));
}

testing::AssertionResult refuses(const std::function<void()>& call, const std::vector<std::string>& words) {
  try {
    call();
  } catch (const c10::Error& error) {
    const std::string message = error.what_without_backtrace();
    for (const std::string& word : words) {
      if (lower_case(message).find(lower_case(word)) == std::string::npos) {
        return testing::AssertionFailure() << "no \"" << word << "\" in the message: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace fusekit::test
