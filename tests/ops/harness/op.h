// How an op joins the suite: a file under specs/ fills in an OpSpec and registers it.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "harness/case.h"

namespace fusekit::test {

/// Seeded choices. Unlike the standard distributions, they are the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t n) { return between(1, n) == 1; }
  /// From 1 to about `limit`, even on a log scale, and half of the time a multiple of 8.
  std::int64_t size(std::int64_t limit);
  template <typename Range>
  auto pick(const Range& choices) {
    return choices.at(between(0, std::ssize(choices) - 1));
  }

 private:
  std::mt19937_64 engine_;
};

/// An input of `OpSpec::rows(4, 8, dtype)`, and a shape that it must not have.
struct WrongShape {
  std::string input;
  Shape sizes;
};

struct OpSpec {
  std::string name;
  /// A few cases of a moderate size. Every property is tested on each.
  std::function<Cases(at::ScalarType)> typical;
  /// Shapes and options chosen to reach every kernel path and its edges.
  std::function<Cases(at::ScalarType)> awkward;
  std::function<Cases(at::ScalarType)> empty;
  /// A random shape with random options. The suite picks the layouts.
  std::function<Case(Random&, at::ScalarType)> random;
  /// A case whose first input and outputs are `[rows, width]`, in which rows do not mix. It has no `settings`.
  std::function<Case(std::int64_t rows, std::int64_t width, at::ScalarType)> rows;
  std::vector<WrongShape> wrong_shapes;
  /// If set, small cases that force each kernel which the op would otherwise choose only at a large size.
  std::function<Cases()> forced = nullptr;
  /// Whether a row's bits are promised not to depend on the rest of its batch.
  bool batch_invariant = false;
  /// Whether a forward on the op's own kernels is promised to be one launch.
  bool single_launch = true;
  /// Whether autocast lowers the op to its dtype, as it does a matrix product.
  bool autocasts = false;
};

/// Define one at namespace scope to run every shared test on an op.
struct Registration {
  explicit Registration(OpSpec spec);
};

const std::vector<OpSpec>& all_ops();

/// The dtypes that the ops take on `device`.
std::vector<at::ScalarType> dtypes_on(at::Device device);

/// A random case of `op`, with random layouts and a random choice of gradients.
Case random_case(const OpSpec& op, at::Device device, std::uint64_t seed);

struct Subject {
  const OpSpec* op;
  at::DeviceType device;
};

void PrintTo(const Subject& subject, std::ostream* out);

/// Every op on each of `devices`, or those that `keep` accepts.
std::vector<Subject> subjects(const std::vector<at::DeviceType>& devices,
                              const std::function<bool(const OpSpec&)>& keep = nullptr);

/// A test of one op on one device, named like `EveryOp.Test/cuda_rms_norm`.
class OpTest : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;
  static const OpSpec& op() { return *GetParam().op; }
  static at::Device device() { return GetParam().device; }
  /// The cases that `source` gives for every dtype of the device.
  static Cases in_all_dtypes(const std::function<Cases(at::ScalarType)>& source);
  static Cases typical() { return in_all_dtypes(op().typical); }
};

/// A test on one device, named like `Suite.Test/cuda`.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static at::Device device() { return {GetParam()}; }
  static at::TensorOptions on_device(at::ScalarType dtype) { return at::device(device()).dtype(dtype); }
};

}  // namespace fusekit::test

#define FUSEKIT_TEST_OPS(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(subjects(__VA_ARGS__)), testing::PrintToStringParamName())

#define FUSEKIT_TEST_DEVICES(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), [](const auto& test) { return test.param; })
