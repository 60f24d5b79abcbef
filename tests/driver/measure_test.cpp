#include <ATen/ops/empty.h>
#include <ATen/ops/isfinite.h>
#include <sys/resource.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "bench.h"
#include "run/ceilings.h"
#include "run/outcome.h"

namespace fusekit::app {
namespace {

using namespace std::chrono_literals;

using Measure = OnEachDevice;
FUSEKIT_ON_EACH_DEVICE(Measure);

/// A device whose clock reads a set fraction of its highest.
class WithClock final : public Device {
 public:
  WithClock(std::unique_ptr<Device> real, double fraction) : real_(std::move(real)), fraction_(fraction) {}

  Sampler sampler(Timing timing, Work work) override {
    return [real = real_->sampler(timing, std::move(work)), this] { return Sample{real().us, fraction_}; };
  }
  [[nodiscard]] const DeviceInfo& info() const override { return real_->info(); }
  std::optional<int> count_launches(const Work& work) override { return real_->count_launches(work); }
  std::int64_t peak_bytes(const Work& work) override { return real_->peak_bytes(work); }
  void trim_memory(std::int64_t keep_bytes) override { real_->trim_memory(keep_bytes); }
  bool usable() override { return real_->usable(); }
  void run_in_profiler_range(const std::string& /*name*/, const Work& work) override { work(); }

 private:
  std::unique_ptr<Device> real_;
  double fraction_;
};

constexpr const char* kSmallNorm = R"({"op": "rms_norm", "shapes": {"rows": 16, "hidden": 256}})";

TEST_P(Measure, ARowSaysWhenTheClockStaysLowAndKeepsItsTime) {
  for (const double fraction : {1.0, 0.5}) {
    device = std::make_unique<WithClock>(std::move(device), fraction);
    const Row row = row_of(run(kSmallNorm), "fused");
    EXPECT_EQ(row.throttled, fraction < 1);
    EXPECT_TRUE(row.timed());
    EXPECT_TRUE(std::isfinite(row.median_us.value_or(NAN)));
  }
}

TEST_P(Measure, InPlaceInputsStayFiniteOverThousandsOfCalls) {
  // Unrestored, the residual would grow by 100 a call and overflow after 655.
  constexpr int kCopies = 40;
  int calls = 0;
  at::Tensor all_finite;
  const auto rows = run(
      R"({"op": "add_rms_norm", "dtypes": "fp16", "shapes": {"rows": 2, "hidden": 64}, "options": {"in_place": true}})",
      [&](Problem& problem) {
        for (Operand& input : problem.inputs) {
          input.mean = input.name == "weight" ? 100 : 1;
          input.deviation = 0;
        }
        const Function watched = [&, real = problem.providers[0].call](const Tensors& in) {
          ++calls;
          Tensors out = real(in);
          const at::Tensor finite = at::isfinite(out[1]).all();
          all_finite = all_finite.defined() ? all_finite.logical_and_(finite) : finite;
          return out;
        };
        problem.providers.assign(kCopies, {"fused", watched});
      });
  EXPECT_TRUE(row_of(rows, "fused").timed());
  EXPECT_GT(calls, 1000);
  EXPECT_TRUE(all_finite.item<bool>());
}

TEST_P(Measure, TheBackwardPassLeavesOutTheForward) {
  settings.timing = Timing::kHost;
  const auto rows = run(R"({"op": "rms_norm", "passes": ["bwd", "fwd+bwd"], "shapes": {"rows": 2, "hidden": 64}})",
                        [](Problem& problem) {
                          problem.providers = {{"slow", [real = problem.providers[0].call](const Tensors& in) {
                                                  EXPECT_FALSE(in[0].grad().defined());
                                                  std::this_thread::sleep_for(10ms);
                                                  return real(in);
                                                }}};
                        });
  EXPECT_LT(row_of(rows, "slow", "bwd").median_us.value_or(NAN), 10'000);
  EXPECT_GT(row_of(rows, "slow", "fwd+bwd").median_us.value_or(NAN), 10'000);
}

TEST_P(Measure, OfProvidersWithOneNameTheFastestGetsTheRow) {
  settings.timing = Timing::kHost;
  const auto rows = run(kSmallNorm, [](Problem& problem) {
    const Function real = problem.providers[0].call;
    const Function slow = [real](const Tensors& in) {
      std::this_thread::sleep_for(10ms);
      return real(in);
    };
    problem.providers = {{"tuned", slow, "first"}, {"tuned", real, "second"}, {"tuned", slow, "third"}};
  });
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].path, "second");
}

TEST_P(Measure, ARowHasItsRatesItsPathAndItsMemory) {
  settings.ceilings = {.copy_gb_per_s = 100, .launch_us = 2, .gemm_tflop_per_s = {}};
  const Row row = row_of(run(kSmallNorm), "fused");
  const double bytes = (2 * 16 * 256 + 256) * 2;
  const double us = row.median_us.value_or(NAN);
  EXPECT_GE(row.samples_us.size(), 10U);
  EXPECT_DOUBLE_EQ(row.gb_per_s.value_or(0), bytes / us / 1e3);
  EXPECT_DOUBLE_EQ(row.limit_fraction.value_or(0), (bytes / 100e3 + 2) / us);
  EXPECT_GE(row.peak_bytes.value_or(0), 16 * 256 * 2);
  EXPECT_FALSE(row.path.empty());
  EXPECT_EQ(row.path.starts_with("cpu"), GetParam() == "cpu") << row.path;
  EXPECT_TRUE(row.warm);
}

TEST_P(Measure, AGpuHasCeilingsAndTheCpuHasNoLimit) {
  const results::Ceilings ceilings = settings.ceilings = measure_ceilings(*device, settings.timing);
  EXPECT_EQ(row_of(run(kSmallNorm), "fused").limit_fraction.has_value(), GetParam() == "cuda");
  if (GetParam() == "cpu") return;
  EXPECT_GT(ceilings.copy_gb_per_s.value_or(0), 0);
  EXPECT_GT(ceilings.launch_us.value_or(0), 0);
  EXPECT_EQ(ceilings.gemm_tflop_per_s.size(), 4U);
  for (const auto& [format, rate] : ceilings.gemm_tflop_per_s) EXPECT_GT(rate, 0) << format;
}

TEST(CpuMemory, AnAllocationThatTheSystemRefusesIsOutOfMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer ends the process when an allocation is refused";
#endif
  const auto device = open_device("cpu");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_DATA, &before), 0);
  const rlimit tight{1, before.rlim_max};  // as `ulimit -d` sets it
  ASSERT_EQ(setrlimit(RLIMIT_DATA, &tight), 0);
  const Outcome outcome = attempt([] { at::empty({256 << 20}, at::kByte); });
  ASSERT_EQ(setrlimit(RLIMIT_DATA, &before), 0);
  EXPECT_EQ(outcome.status, Status::kOutOfMemory) << outcome.reason;
}

TEST(Limit, IsTheSlowerOfMemoryAndArithmeticPlusALaunch) {
  const results::Ceilings ceilings{.copy_gb_per_s = 1000, .launch_us = 1, .gemm_tflop_per_s = {{"fp16", 100}}};
  EXPECT_DOUBLE_EQ(limit_us(ceilings, 5e6, 1e8, "fp16").value_or(0), 6);
  EXPECT_DOUBLE_EQ(limit_us(ceilings, 5e6, 1e9, "fp16").value_or(0), 11);
  EXPECT_FALSE(limit_us(ceilings, 5e6, 1e9, "tf32").has_value());
  EXPECT_FALSE(limit_us({}, 5e6, 0, "fp16").has_value());
}

}  // namespace
}  // namespace fusekit::app
