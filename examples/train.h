// The training loop: AdamW on fp32 parameters, and on a GPU under bf16 autocast.
#pragma once

#include <ATen/DeviceAccelerator.h>
#include <ATen/autocast_mode.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>
#include <torch/utils.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "model.h"

namespace example {

struct Setup {
  torch::DeviceType device;
  ModelSize size;
  std::int64_t batch, context;
  int steps;
  double learning_rate;
  /// How far two runs' losses may differ at any step, as a fraction.
  double tolerance;
};

struct Run {
  std::vector<double> losses;
  double tokens_per_second = 0;  ///< in the median step
  double peak_mib = 0;
};

/// Each row is `context + 1` consecutive bytes from a random place in `text`.
inline Tensor draw_batch(const Tensor& text, const Setup& setup) {
  const Tensor starts = torch::randint(text.numel() - setup.context, {setup.batch, 1}, torch::kLong);
  return text.take(starts + torch::arange(setup.context + 1)).to(setup.device).to(torch::kLong);
}

/// Prints the loss now and then.
template <template <typename> typename Architecture, typename Kit>
Run train(const Tensor& text, const Setup& setup) {
  using Clock = std::chrono::steady_clock;
  const bool on_gpu = setup.device == torch::kCUDA;
  const auto tokens = static_cast<double>(setup.batch * setup.context);
  torch::manual_seed(0);
  Architecture<Kit> model(setup.size, setup.context);
  model.to(setup.device);
  torch::optim::AdamW optimiser(model.parameters(), torch::optim::AdamWOptions().betas({0.9, 0.95}));
  if (on_gpu) at::accelerator::resetPeakStats(0);
  at::autocast::set_autocast_dtype(torch::kCUDA, torch::kBFloat16);

  Run run;
  std::vector<double> seconds;
  for (int step = 1; step <= setup.steps; ++step) {
    const auto start = Clock::now();
    const Tensor batch = draw_batch(text, setup);
    at::autocast::set_autocast_enabled(torch::kCUDA, on_gpu);
    const Tensor loss = model.loss(batch.slice(1, 0, -1), batch.slice(1, 1), on_gpu ? torch::kBFloat16 : torch::kFloat);
    at::autocast::set_autocast_enabled(torch::kCUDA, false);
    at::autocast::clear_cache();  // the cast weights are about to go stale
    optimiser.zero_grad();
    loss.backward();
    // Without a warm-up and clipping, steps overshoot, and magnify differences in rounding.
    constexpr double kWarmUpSteps = 20;
    torch::nn::utils::clip_grad_norm_(model.parameters(), 1.0);
    optimiser.param_groups().front().options().set_lr(setup.learning_rate * std::min(1.0, step / kWarmUpSteps));
    optimiser.step();
    run.losses.push_back(loss.item<double>());  // This waits for the whole step, so the clock is true.
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    if (step == 1 || step % std::max(setup.steps / 10, 1) == 0) {
      std::printf("%-8s  step %5d  loss %7.4f  %9.0f tokens/s\n", Kit::kName, step, run.losses.back(),
                  tokens / seconds.back());
      std::fflush(stdout);
    }
  }
  std::ranges::sort(seconds);
  run.tokens_per_second = tokens / seconds[seconds.size() / 2];
  std::printf("%-8s  %.0f tokens/s in the median step", Kit::kName, run.tokens_per_second);
  if (on_gpu) {
    run.peak_mib = static_cast<double>(at::accelerator::getDeviceStats(0).allocated_bytes[0].peak) / 0x1p20;
    std::printf(", %.0f MiB at the peak", run.peak_mib);
  }
  std::puts("");
  return run;
}

}  // namespace example
