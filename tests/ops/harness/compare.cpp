#include "harness/compare.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cctype>

#include "run/checker/comparison.h"

namespace fusekit::test {
namespace {

testing::AssertionResult report(const at::Tensor& wrong, const at::Tensor& got, const at::Tensor& want,
                                const at::Tensor& allowed) {
  return testing::AssertionFailure() << app::describe_wrong(wrong, got, want, allowed);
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

testing::AssertionResult within(const at::Tensor& got, const at::Tensor& want, const at::Tensor& slack) {
  if (auto shape = same_shape(got, want); !shape) return shape;
  const app::Bounds bounds{
      .dtype = got.scalar_type(), .non_finite = app::NonFinite::kSameAsReference, .tolerance = 1, .norm_tolerance = 0};
  app::Comparison comparison(bounds);
  comparison.add(got, {want, slack, bounds});
  return testing::AssertionResult(comparison.objection().empty()) << comparison.objection();
}

testing::AssertionResult near(const at::Tensor& got, const at::Tensor& want, double tolerance) {
  if (!got.defined()) return testing::AssertionFailure() << "is undefined";
  const at::Tensor wide = got.detach().to(at::kDouble);
  const at::Tensor target = want.detach().to(wide.options()).expand_as(wide);
  const at::Tensor wrong = ~(app::identical(wide, target) | ((wide - target).abs() <= tolerance));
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
