// Draws a case's data, runs the case, and turns the checker's judgement into a GoogleTest result.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "harness/case.h"
#include "run/checker/evaluate.h"

namespace fusekit::test {

using app::differentiate;
using app::leaves;
using app::Result;

struct Sample : app::CallData {
  /// A copy on `device`, in the same layouts.
  [[nodiscard]] Sample to(at::Device device) const;
};

Sample draw(const Case& c, at::Device device, std::uint64_t seed = 0);

/// Runs the op forward, and backward if the case asks for a gradient. An in-place op changes the sample.
Result evaluate(const Case& c, const Sample& sample);

/// The reference is computed on the sample's device, which need not be the result's.
testing::AssertionResult matches_reference(const Case& c, const Sample& sample, const Result& result);

testing::AssertionResult same_bits(const Case& c, const Result& got, const Result& want);

/// Runs a copy of `sample` on `device` in poisoned memory. The result must match the reference, and no memory of
/// the inputs or incoming gradients may change but the elements that the op is meant to write.
testing::AssertionResult check(const Case& c, const Sample& sample, at::Device device);

/// Fails the test once for all cases that `test` fails or throws on, naming each such case with its kernel paths.
void expect_all(const Cases& cases, const std::function<testing::AssertionResult(const Case&)>& test);

/// Draws and checks each case.
void check_all(const Cases& cases, at::Device device);

}  // namespace fusekit::test
