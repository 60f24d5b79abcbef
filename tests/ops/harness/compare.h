// Comparisons of one tensor with another, whose failures say where and by how much.
#pragma once

#include <ATen/core/Tensor.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace fusekit::test {

/// Whether `got` is the fp64 tensor `want` rounded once, give or take `slack`, which is in fp64 for each element.
testing::AssertionResult within(const at::Tensor& got, const at::Tensor& want, const at::Tensor& slack);

/// Whether every element of `got` is within `tolerance` of `want`, which broadcasts. NaN matches only NaN.
testing::AssertionResult near(const at::Tensor& got, const at::Tensor& want, double tolerance = 0.0);
testing::AssertionResult near(const at::Tensor& got, double want, double tolerance = 0.0);

testing::AssertionResult same_bits(const at::Tensor& got, const at::Tensor& want);

/// Whether `call` throws a c10::Error whose message holds all of `words`, in upper or lower case.
testing::AssertionResult refuses(const std::function<void()>& call, const std::vector<std::string>& words);

}  // namespace fusekit::test
