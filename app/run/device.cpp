#include "run/device.h"

#include <charconv>
#include <chrono>
#include <stdexcept>
#include <string_view>

#include "run/backends.h"

namespace fusekit::app {
namespace {

int parse_gpu_index(const std::string& name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (name.starts_with(kPrefix)) {
    int index = 0;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (parsed.ec == std::errc() && parsed.ptr == end && index >= 0) return index;
  }
  throw std::invalid_argument("--device: expected cpu or cuda:N, got '" + name + "'");
}

}  // namespace

double wall_us(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

std::unique_ptr<Device> open_device(const std::string& name) {
  if (name == "cpu") return open_cpu();
  [[maybe_unused]] const int index = name.empty() ? 0 : parse_gpu_index(name);
#ifdef FUSEKIT_WITH_CUDA
  if (index < gpu_count()) return open_gpu(index);
  const std::string reason = "this machine has " + std::to_string(gpu_count()) + " usable GPUs";
#else
  const std::string reason = "this is a CPU-only build";
#endif
  if (name.empty()) return open_cpu();
  throw std::invalid_argument("--device " + name + ": " + reason);
}

}  // namespace fusekit::app
