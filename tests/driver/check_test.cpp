#include "run/check.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "bench.h"

namespace fusekit::app {
namespace {

using Check = OnEachDevice;
FUSEKIT_ON_EACH_DEVICE(Check);

constexpr const char* kNorm = R"({"op": "rms_norm", "shapes": {"rows": 64, "hidden": 512}})";
constexpr const char* kNormInAllPasses =
    R"({"op": "rms_norm", "passes": ["fwd", "bwd", "fwd+bwd"], "shapes": {"rows": 64, "hidden": 512}})";

/// Adds a provider that returns the real op's first output after `spoil`.
void add_spoiled(Problem& problem, const std::string& name, const std::function<at::Tensor(at::Tensor)>& spoil) {
  problem.providers.push_back(
      {name, [spoil, real = problem.providers[0].call](const Tensors& in) -> Tensors { return {spoil(real(in)[0])}; }});
}

void expect_untimed(const Row& row, Status status, const std::string& reason) {
  EXPECT_EQ(row.status, status) << row.provider;
  EXPECT_NE(row.reason.find(reason), std::string::npos) << row.provider << ": " << row.reason;
  EXPECT_FALSE(row.median_us.has_value()) << row.provider;
  EXPECT_TRUE(row.samples_us.empty()) << row.provider;
}

TEST_P(Check, ZerosAndUnwrittenAndNanFailEvenWhenTheOutputIsTiny) {
  const auto rows = run(kNorm, [](Problem& problem) {
    problem.inputs[1].mean = 1e-3;
    problem.inputs[1].deviation = 0;
    add_spoiled(problem, "zeros", [](const at::Tensor& y) { return at::zeros_like(y); });
    add_spoiled(problem, "nan", [](const at::Tensor& y) { return at::full_like(y, NAN); });
    // The worst case: the allocator hands back the block that holds the right answer.
    problem.providers.push_back({"unwritten", [real = problem.providers[0].call](const Tensors& in) -> Tensors {
                                   real(in);
                                   return {at::empty_like(in[0])};
                                 }});
  });
  EXPECT_TRUE(row_of(rows, "fused").timed());
  expect_untimed(row_of(rows, "zeros"), Status::kFailed, "relative error 1 ");
  expect_untimed(row_of(rows, "nan"), Status::kFailed, "NaN");
  expect_untimed(row_of(rows, "unwritten"), Status::kFailed, "unwritten");
}

TEST_P(Check, OneWrongElementFailsThoughTheNormHidesIt) {
  const auto rows = run(kNorm, [](Problem& problem) {
    add_spoiled(problem, "fused:one", [](const at::Tensor& y) {
      y[63][511].add_(0.5);
      return y;
    });
  });
  expect_untimed(row_of(rows, "fused:one"), Status::kFailed, "one element");
}

TEST_P(Check, ASmallBiasFailsACandidateButOnlyShowsInABaselineWhateverTheirNames) {
  const auto rows = run(kNorm, [](Problem& problem) {
    for (const char* name : {"mine", "fused:theirs"}) {
      add_spoiled(problem, name, [](const at::Tensor& y) { return y * 1.015; });
    }
    problem.providers.back().role = Role::kBaseline;
  });
  expect_untimed(row_of(rows, "mine"), Status::kFailed, "relative error");
  EXPECT_TRUE(row_of(rows, "fused:theirs").timed());
  EXPECT_NEAR(row_of(rows, "fused:theirs").error.value_or(0), 0.015, 0.002);
}

TEST_P(Check, AWrongGradientFailsTheBackwardPasses) {
  const auto rows = run(kNormInAllPasses, [](Problem& problem) {
    problem.providers.push_back({"fused:twice", [real = problem.providers[0].call](const Tensors& in) {
                                   return real({in[0], 2 * in[1] - in[1].detach()});
                                 }});
  });
  EXPECT_TRUE(row_of(rows, "fused:twice", "fwd").timed());
  expect_untimed(row_of(rows, "fused:twice", "bwd"), Status::kFailed, "the gradient of weight");
  expect_untimed(row_of(rows, "fused:twice", "fwd+bwd"), Status::kFailed, "the gradient of weight");
}

TEST_P(Check, AProviderThatThrowsOrReturnsTheWrongThingCostsOnlyItsOwnRow) {
  const auto rows = run(kNorm, [](Problem& problem) {
    add_spoiled(problem, "throws", [](const at::Tensor&) -> at::Tensor { TORCH_CHECK(false, "no such tile"); });
    add_spoiled(problem, "shape", [](const at::Tensor& y) { return y[0]; });
    add_spoiled(problem, "dtype", [](const at::Tensor& y) { return y.to(at::kFloat); });
    add_spoiled(problem, "greedy", [](const at::Tensor& y) { return at::empty({1LL << 44}, y.options()); });
  });
  EXPECT_TRUE(row_of(rows, "fused").timed());
  expect_untimed(row_of(rows, "throws"), Status::kError, "no such tile");
  expect_untimed(row_of(rows, "shape"), Status::kError, "got BFloat16[512]");
  expect_untimed(row_of(rows, "dtype"), Status::kError, "got Float[64, 512]");
  expect_untimed(row_of(rows, "greedy"), Status::kOutOfMemory, "out of memory");
}

TEST_P(Check, ACaseTooLargeForTheDeviceIsRecordedAndTheNextRuns) {
  const auto rows = run(R"({"op": "k_update", "shapes": [{"batch": 1e4, "seq_len": 1e5, "dim": 1e5},
                                                         {"batch": 1, "seq_len": 2, "dim": 64}]})");
  ASSERT_EQ(rows.size(), 4U);
  expect_untimed(rows.front(), Status::kOutOfMemory, "out of memory");
  EXPECT_TRUE(rows.back().timed());
}

TEST_P(Check, SlicesGiveTheVerdictsOfTheWhole) {
  const config::Case item = cases_of(kNorm).at(0);
  Problem problem = find_workload(item.op).problem(item, device->info().torch);
  add_spoiled(problem, "fused:last", [](const at::Tensor& y) {
    y.detach()[63].neg_();
    return y;
  });
  const auto whole = check(*device, problem, /*backward=*/true, /*slice_elements=*/1 << 30);
  const auto sliced = check(*device, problem, /*backward=*/true, /*slice_elements=*/std::int64_t{5} * 512);
  EXPECT_TRUE(sliced.front().training.outcome.ok()) << sliced.front().training.outcome.reason;
  EXPECT_NEAR(sliced.front().training.error.value_or(1), whole.front().training.error.value_or(0), 1e-6);
  EXPECT_EQ(sliced.back().inference.outcome.status, Status::kFailed);
}

TEST_P(Check, ReportsTheLargestDifferenceFromTheTorchBaseline) {
  const auto rows = run(R"({"op": "k_update", "dtypes": "fp32", "shapes": {"batch": 1, "seq_len": 8, "dim": 64}})",
                        [](Problem& problem) {
                          problem.wants_max_abs_diff = true;
                          problem.providers[1].call = [real = problem.providers[0].call](const Tensors& in) -> Tensors {
                            return {real(in)[0] + 0x1p-18};
                          };
                        });
  ASSERT_EQ(row_of(rows, "fused").metrics.size(), 1U);
  EXPECT_EQ(row_of(rows, "fused").metrics[0].first, "max_abs_diff");
  EXPECT_NEAR(row_of(rows, "fused").metrics[0].second, 0x1p-18, 0x1p-20);
}

}  // namespace
}  // namespace fusekit::app
