// The ways in which a GPU timer can lie.
#include <c10/cuda/CUDAGuard.h>

#include <chrono>
#include <cmath>
#include <set>
#include <thread>

#include "bench.h"

namespace fusekit::app {
namespace {

using namespace std::chrono_literals;

class GpuTiming : public Bench {
 protected:
  void SetUp() override {
    FUSEKIT_NEEDS_GPU();
    open("cuda");
  }
};

constexpr const char* kTimedNorm = R"({"op": "rms_norm", "shapes": {"rows": 128, "hidden": 4096}})";

double median_us(const std::vector<Row>& rows, const std::string& provider) {
  return row_of(rows, provider).median_us.value_or(NAN);
}

TEST_F(GpuTiming, WorkOnAnotherStreamIsAnErrorNotATime) {
  for (const Timing timing : {Timing::kGraph, Timing::kCold}) {
    settings.timing = timing;
    const auto rows = run(kTimedNorm, [](Problem& problem) {
      const c10::cuda::CUDAStream other = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
      problem.providers.push_back({"astray", [other, real = problem.providers[0].call](const Tensors& in) {
                                     const c10::cuda::CUDAStreamGuard guard(other);
                                     return real(in);
                                   }});
    });
    EXPECT_EQ(row_of(rows, "astray").status, Status::kError);
    EXPECT_EQ(row_of(rows, "astray").reason, "the call launches nothing on the current stream");
    EXPECT_FALSE(row_of(rows, "astray").median_us.has_value());
    EXPECT_TRUE(row_of(rows, "fused").timed());
  }
}

TEST_F(GpuTiming, ACallThatWaitsForTheGpuHasAHostTimeOnly) {
  for (const Timing timing : {Timing::kGraph, Timing::kCold, Timing::kHost}) {
    settings.timing = timing;
    const auto rows = run(kTimedNorm, [](Problem& problem) {
      const Function waits = [real = problem.providers[0].call](const Tensors& in) {
        c10::cuda::getCurrentCUDAStream().synchronize();
        return real(in);
      };
      problem.providers.insert(problem.providers.begin(), {"waits", waits});
    });
    EXPECT_EQ(row_of(rows, "waits").status, timing == Timing::kHost ? Status::kOk : Status::kError);
    EXPECT_TRUE(row_of(rows, "fused").timed()) << row_of(rows, "fused").reason;
  }
}

TEST_F(GpuTiming, CallsTouchSeveralTimesL2OrTheRowIsWarm) {
  for (const std::int64_t rows : {1, 128, 4096}) {
    std::set<const void*> inputs;
    std::set<const void*> outputs;
    const auto table =
        run(c10::str(R"({"op": "rms_norm", "shapes": {"hidden": 4096, "rows": )", rows, "}}"), [&](Problem& problem) {
          problem.providers = {{"fused", [&, real = problem.providers[0].call](const Tensors& in) {
                                  Tensors out = real(in);
                                  inputs.insert(in[0].data_ptr());
                                  outputs.insert(out[0].data_ptr());
                                  return out;
                                }}};
        });
    const auto touched = static_cast<std::int64_t>(inputs.size() + outputs.size()) * rows * 4096 * 2;
    EXPECT_EQ(row_of(table, "fused").warm, touched < 3 * device->info().cache_bytes) << rows << " rows";
  }
}

TEST_F(GpuTiming, HostTimeStaysOutOfDeviceTime) {
  const auto add_sleeper = [](Problem& problem) {
    problem.providers.push_back({"sleeps", [real = problem.providers[0].call](const Tensors& in) {
                                   std::this_thread::sleep_for(20us);
                                   return real(in);
                                 }});
  };
  for (const Timing timing : {Timing::kGraph, Timing::kCold}) {
    settings.timing = timing;
    const auto rows = run(kTimedNorm, add_sleeper);
    EXPECT_NEAR(median_us(rows, "sleeps"), median_us(rows, "fused"), 0.1 * median_us(rows, "fused"));
  }
  settings.timing = Timing::kHost;
  const auto rows = run(kTimedNorm, add_sleeper);
  EXPECT_GT(median_us(rows, "sleeps"), median_us(rows, "fused") + 15);
}

TEST_F(GpuTiming, RestoringInPlaceInputsIsNotTimed) {
  // A restore moves as many bytes as the op, so timing it would double the figure.
  for (const Timing timing : {Timing::kGraph, Timing::kCold}) {
    settings.timing = timing;
    const auto rows = run(R"({"op": "add_rms_norm", "shapes": {"rows": 4096, "hidden": 4096},
                              "options": {"in_place": [false, true]}})",
                          [](Problem& problem) { problem.providers.resize(1); });
    ASSERT_EQ(rows.size(), 2U);
    EXPECT_LT(rows[1].median_us.value_or(NAN), 1.3 * rows[0].median_us.value_or(NAN));
  }
}

TEST_F(GpuTiming, CountsTheLaunchesAndMemoryOfOneCall) {
  const auto rows = run(kTimedNorm, [](Problem& problem) {
    problem.providers.push_back(
        {"copies", [real = problem.providers[0].call](const Tensors& in) -> Tensors { return {real(in)[0].clone()}; }});
  });
  constexpr std::int64_t kOutputBytes = std::int64_t{128} * 4096 * 2;
  EXPECT_EQ(row_of(rows, "fused").kernels, 1);
  EXPECT_EQ(row_of(rows, "copies").kernels, 2);
  EXPECT_EQ(row_of(rows, "fused").peak_bytes, kOutputBytes);
  EXPECT_EQ(row_of(rows, "copies").peak_bytes, 2 * kOutputBytes);
}

}  // namespace
}  // namespace fusekit::app
