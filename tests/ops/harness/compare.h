// Comparisons of one tensor with another, whose failures say where and by how much.
#pragma once

#include <ATen/core/Tensor.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace fusekit::test {

/// What a result may differ by, beyond one rounding to its own dtype.
struct Allowance {
  /// Per element, in fp64.
  at::Tensor absolute;
  /// For the norm of the error over the norm of the result. Infinite skips that check.
  double relative_norm = 0.0;
  /// Whether NaN may stand for an infinity and the reverse. In a gradient, the order of the algebra decides which.
  bool any_non_finite = false;
  /// How many times a value on the way to an element may have been rounded into the dtype's subnormal range.
  double underflows = 1.0;
};

/// Whether `got` is the fp64 tensor `want`, rounded once, within the allowance.
testing::AssertionResult within(const at::Tensor& got, const at::Tensor& want, const Allowance& allowance);

/// Whether every element of `got` is within `tolerance` of `want`, which broadcasts. NaN matches only NaN.
testing::AssertionResult near(const at::Tensor& got, const at::Tensor& want, double tolerance = 0.0);
testing::AssertionResult near(const at::Tensor& got, double want, double tolerance = 0.0);

testing::AssertionResult same_bits(const at::Tensor& got, const at::Tensor& want);

/// Whether `call` throws a c10::Error whose message holds all of `words`, in upper or lower case.
testing::AssertionResult refuses(const std::function<void()>& call, const std::vector<std::string>& words);

}  // namespace fusekit::test
