#include "run/ceilings.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/neg.h>
#include <ATen/ops/randn.h>

#include <algorithm>

#include "log/log.h"
#include "run/outcome.h"
#include "run/problem.h"
#include "run/tf32_switch.h"

namespace fusekit::app {
namespace {

/// The time of one call in the best of a few samples.
double best_us(Device& device, Timing timing, int calls, const Work& call) {
  call();
  const Sampler sampler = device.sampler(timing, [&] {
    for (int i = 0; i < calls; ++i) call();
  });
  double best = sampler().us;
  for (int i = 0; i < 5; ++i) best = std::min(best, sampler().us);
  return best / calls;
}

at::Tensor random(const Device& device, at::IntArrayRef shape, at::ScalarType dtype) {
  return at::randn(shape, at::device(device.info().torch).dtype(dtype));
}

/// The faster of the runtime's copy and an elementwise kernel, reads and writes together.
double copy_gb_per_s(Device& device) {
  const std::int64_t bytes = std::min(device.info().memory_bytes / 32, std::int64_t{1} << 30);
  const at::Tensor from = random(device, {bytes / 4}, at::kFloat);
  at::Tensor to = at::empty_like(from);
  const double us = std::min(best_us(device, Timing::kGraph, 1, [&] { to.copy_(from); }),
                             best_us(device, Timing::kGraph, 1, [&] { at::neg_out(to, from); }));
  return 2e-3 * static_cast<double>(bytes) / us;
}

double gemm_tflop_per_s(Device& device, std::string_view format) {
  const std::int64_t size = 4096;
  const Tf32Switch tf32(format == "tf32");
  const at::Tensor a = random(device, {size, size}, format == "tf32" ? at::kFloat : parse_dtype(format));
  const at::Tensor b = random(device, {size, size}, a.scalar_type());
  at::Tensor product = at::empty_like(a);
  const double us = best_us(device, Timing::kGraph, 2, [&] { at::mm_out(product, a, b.t()); });
  return 2e-6 * static_cast<double>(size * size * size) / us;
}

double launch_us(Device& device, Timing timing) {
  const at::Tensor one = random(device, {1}, at::kFloat);
  return best_us(device, timing, timing == Timing::kCold ? 1 : 128, [&] { one.fill_(1); });
}

}  // namespace

results::Ceilings measure_ceilings(Device& device, Timing timing) {
  if (!device.info().torch.is_cuda()) return {};
  const auto try_to_measure = [](std::string_view what, const Work& work) {
    const Outcome outcome = attempt(work);
    if (!outcome.ok()) logging::warn("cannot measure ", what, ": ", outcome.reason);
  };
  results::Ceilings ceilings;
  try_to_measure("the copy rate", [&] { ceilings.copy_gb_per_s = copy_gb_per_s(device); });
  try_to_measure("a launch", [&] { ceilings.launch_us = launch_us(device, timing); });
  for (const std::string format : {"bf16", "fp16", "tf32", "fp32"}) {
    try_to_measure("the GEMM rate in " + format,
                   [&] { ceilings.gemm_tflop_per_s.emplace_back(format, gemm_tflop_per_s(device, format)); });
  }
  return ceilings;
}

std::optional<double> limit_us(const results::Ceilings& ceilings, double bytes, double flops, std::string_view format) {
  if (!ceilings.copy_gb_per_s || !ceilings.launch_us) return std::nullopt;
  double us = 1e-3 * bytes / *ceilings.copy_gb_per_s;
  if (flops > 0) {
    const auto rate = std::ranges::find(ceilings.gemm_tflop_per_s, format, &results::Metric::first);
    if (rate == ceilings.gemm_tflop_per_s.end()) return std::nullopt;
    us = std::max(us, 1e-6 * flops / rate->second);
  }
  return us + *ceilings.launch_us;
}

}  // namespace fusekit::app
