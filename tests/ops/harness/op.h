// Every workload's op is in the suite. A file under specs/ can give an op better cases, and declare what the op
// promises.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "harness/case.h"

namespace fusekit::test {

/// Seeded choices. Unlike the standard distributions, these draws are the same with every standard library.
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

/// An input of `OpSpec::example(4, 8, dtype)`, and a shape that this input must not have.
struct WrongShape {
  std::string input;
  Shape sizes;
};

/// What the suite runs besides the shipped ops, on the CPU alone, to show that a new op can join.
enum class Rehearsal : std::uint8_t {
  None,
  FromAxes,  ///< a shipped op, with no cases but those that follow from its workload
  Toy,       ///< plain ATen calls from support/toy_ops.h, with no argument checks and no autograd Function
};

/// A list of cases that is left unset is made from the axes of the op's workload.
struct OpSpec {
  std::string name;
  /// A few cases of a moderate size. Every property is tested on each.
  std::function<Cases(at::ScalarType)> typical = nullptr;
  /// Shapes and options chosen to reach every kernel path and its edges.
  std::function<Cases(at::ScalarType)> awkward = nullptr;
  std::function<Cases(at::ScalarType)> empty = nullptr;
  /// A random shape with random options. The suite picks the layouts.
  std::function<Case(Random&, at::ScalarType)> random = nullptr;
  /// If set, a case without `settings` whose first input and outputs are `[rows, width]`, and whose rows do not mix.
  std::function<Case(std::int64_t rows, std::int64_t width, at::ScalarType)> rows = nullptr;
  std::vector<WrongShape> wrong_shapes = {};
  /// If set, small cases that force each kernel which the op would otherwise choose only at a large size.
  std::function<Cases()> forced = nullptr;
  /// A kernel path on which NaN may spread further than in ATen. The op's own tests check how far.
  std::optional<std::string> nan_spreading_path = std::nullopt;
  /// Whether a row's bits are promised not to depend on the rest of its batch.
  bool batch_invariant = false;
  /// Whether a forward on the op's own kernels is promised to be one launch.
  bool single_launch = false;
  /// Whether the op runs in autocast's lower precision, as a matrix product does.
  bool autocasts = false;
  Rehearsal rehearsal = Rehearsal::None;

  /// `rows(count, width, dtype)`, or a typical case for an op that has no such form.
  [[nodiscard]] Case example(std::int64_t count, std::int64_t width, at::ScalarType dtype) const;
};

/// A constant of this type at namespace scope adds an op's spec to the suite.
struct Registration {
  explicit Registration(OpSpec spec);
};

/// The shipped ops, in order of name.
const std::vector<OpSpec>& all_ops();

inline bool has_rows(const OpSpec& op) { return op.rows != nullptr; }
inline bool is_real(const OpSpec& op) { return op.rehearsal != Rehearsal::Toy; }

/// The dtypes that the ops take on `device`.
std::vector<at::ScalarType> dtypes_on(at::Device device);

/// A random case of `op`, with random layouts and a random choice of gradients.
Case random_case(const OpSpec& op, at::Device device, std::uint64_t seed);

struct Subject {
  const OpSpec* op;
  at::DeviceType device;
};

void PrintTo(const Subject& subject, std::ostream* out);

/// Every op on each of `devices`, or the ops that `keep` accepts.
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
