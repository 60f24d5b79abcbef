// Trains one model twice from the same seed, with fusekit and with plain LibTorch, and compares the two runs.
//
//     fusekit_example [cpu|cuda]
//
// Exits with 1 if the loss curves part or the model does not learn.
#include <ATen/DeviceAccelerator.h>
#include <torch/cuda.h>
#include <torch/optim/adam.h>
#include <torch/utils.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "model.h"

namespace example {
namespace {

struct Setup {
  torch::DeviceType device;
  torch::Dtype dtype;
  std::int64_t batch, time, features, width;
  int depth, steps;
  double learning_rate;
  /// How far the two losses may differ at any step, as a fraction of the plain one.
  double tolerance;
};

constexpr Setup kOnCpu{.device = torch::kCPU,
                       .dtype = torch::kFloat,
                       .batch = 8,
                       .time = 16,
                       .features = 8,
                       .width = 32,
                       .depth = 2,
                       .steps = 60,
                       .learning_rate = 5e-3,
                       .tolerance = 1e-3};
constexpr Setup kOnGpu{.device = torch::kCUDA,
                       .dtype = torch::kBFloat16,
                       .batch = 8,
                       .time = 2048,
                       .features = 64,
                       .width = 2048,
                       .depth = 4,
                       .steps = 60,
                       .learning_rate = 2e-4,
                       .tolerance = 5e-2};

struct Run {
  std::vector<double> losses;
  double step_ms = 0;
  double peak_mib = 0;
};

/// Random sequences. Each target depends on the present input and on all before it.
std::tuple<Tensor, Tensor> next_batch(const Setup& setup) {
  const Tensor x = torch::randn({setup.batch, setup.time, setup.features}, setup.device);
  const Tensor target = (x.roll(1, -1) + x.cumsum(1) / std::sqrt(setup.time)).tanh();
  return {x.to(setup.dtype), target};
}

template <typename Kit>
Run train(const Setup& setup) {
  using Clock = std::chrono::steady_clock;
  const bool on_gpu = setup.device == torch::kCUDA;
  torch::manual_seed(0);
  Model<Kit> model(setup.features, setup.width, setup.depth);
  model.to(setup.device, setup.dtype);
  torch::optim::Adam optimiser(model.parameters(), torch::optim::AdamOptions(setup.learning_rate).betas({0.9, 0.95}));
  if (on_gpu) at::accelerator::resetPeakStats(0);

  Run run;
  std::vector<double> times;
  for (int step = 0; step < setup.steps; ++step) {
    const auto start = Clock::now();
    const auto [x, target] = next_batch(setup);
    // Without a warm-up the first steps overshoot, and magnify differences in rounding.
    constexpr double kWarmUpSteps = 20;
    optimiser.param_groups().front().options().set_lr(setup.learning_rate * std::min(1.0, (step + 1) / kWarmUpSteps));
    optimiser.zero_grad();
    const Tensor loss = torch::mse_loss(model.forward(x).to(torch::kFloat), target);
    loss.backward();
    optimiser.step();
    run.losses.push_back(loss.item<double>());  // This waits for the whole step, so the clock is true.
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  run.step_ms = times[times.size() / 2];
  if (on_gpu) run.peak_mib = static_cast<double>(at::accelerator::getDeviceStats(0).allocated_bytes[0].peak) / 0x1p20;
  return run;
}

bool compare(const Setup& setup) {
  // fusekit goes first, so that cuBLAS's workspaces, which stay allocated, count only for the run that uses them.
  const Run fused = train<FusedKit>(setup);
  const Run plain = train<PlainKit>(setup);

  std::printf("%-16s %10s %10s\n", "", "fusekit", "LibTorch");
  double gap = 0;
  for (int step = 0; step < setup.steps; ++step) {
    const double difference = std::abs(fused.losses[step] / plain.losses[step] - 1);
    if (std::isnan(difference) || difference > gap) gap = difference;
    if (step == 0 || step % 10 == 9) {
      std::printf("loss at step %-3d %10.5f %10.5f\n", step + 1, fused.losses[step], plain.losses[step]);
    }
  }
  std::printf("%-16s %10.2f %10.2f\n", "median step, ms", fused.step_ms, plain.step_ms);
  if (setup.device == torch::kCUDA)
    std::printf("%-16s %10.0f %10.0f\n", "peak memory, MiB", fused.peak_mib, plain.peak_mib);

  const bool learned = fused.losses.back() < fused.losses.front() / 2;
  std::printf("The losses differ by at most %.2g%% (%.2g%% allowed).\n", 100 * gap, 100 * setup.tolerance);
  if (!learned) std::puts("The loss did not halve.");
  return learned && gap <= setup.tolerance;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) try {
  const std::string_view device = argc > 1 ? argv[1] : torch::cuda::is_available() ? "cuda" : "cpu";
  if (argc > 2 || (device != "cpu" && device != "cuda")) {
    std::fputs("usage: fusekit_example [cpu|cuda]\n", stderr);
    return 2;
  }
  std::puts(device == "cpu" ? "On the CPU, at a tiny size: fusekit's kernels do not run." : "On the GPU.");
  return example::compare(device == "cpu" ? example::kOnCpu : example::kOnGpu) ? 0 : 1;
} catch (const c10::Error& error) {
  std::fprintf(stderr, "%s\n", error.what_without_backtrace());
  return 1;
}
