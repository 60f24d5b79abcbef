// Runs a real workload with providers that a test supplies.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "run/runner.h"
#include "support/gpu.h"

namespace fusekit::app {

using results::Row;
using results::Status;

/// The cases of one entry of `benchmarks`.
std::vector<config::Case> cases_of(const std::string& benchmark_json);

/// The row of this provider and pass. Throws if there is no such row.
const Row& row_of(const std::vector<Row>& rows, const std::string& provider, const std::string& pass = "fwd");

class Bench : public testing::Test {
 protected:
  void open(const std::string& device_name);

  /// The rows of all cases, after `edit` has changed each problem.
  std::vector<Row> run(
      const std::string& benchmark_json, const std::function<void(Problem&)>& edit = [](Problem&) {});

  std::unique_ptr<Device> device;
  RunSettings settings;
};

/// For tests that run once on the CPU and once on a GPU.
class OnEachDevice : public Bench, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda") FUSEKIT_NEEDS_GPU();
    open(GetParam());
  }
};

}  // namespace fusekit::app

#define FUSEKIT_ON_EACH_DEVICE(Suite) \
  INSTANTIATE_TEST_SUITE_P(Driver, Suite, testing::Values("cpu", "cuda"), [](const auto& test) { return test.param; })
