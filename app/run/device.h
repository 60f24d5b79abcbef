// What the driver needs from the CPU or GPU that it runs on.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "run/modes.h"

namespace fusekit::app {

struct DeviceInfo {
  c10::Device torch = c10::kCPU;
  std::string name;
  std::string driver_version;  ///< empty on the CPU
  std::string cuda_version;    ///< empty on the CPU
  std::int64_t memory_bytes = 0;
  std::int64_t cache_bytes = 0;  ///< the last level: a GPU's L2
};

/// Launches some work on the current stream, without waiting for it.
using Work = std::function<void()>;

/// Wall-clock microseconds that `work` takes.
double wall_us(const Work& work);

struct Sample {
  double us = 0;
  double clock_fraction = 1;  ///< the clock right after the work, over the device's highest
};

/// Runs and times one piece of work each time it is called.
using Sampler = std::function<Sample()>;

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;

  /// `work` must have run once before, so that nothing is loaded or set up while it is timed.
  virtual Sampler sampler(Timing timing, Work work) = 0;

  /// The kernels, copies and fills that `work` puts on the current stream. Nothing where there are no launches.
  virtual std::optional<int> count_launches(const Work& work) = 0;

  /// The most memory that `work` holds at one time.
  virtual std::int64_t peak_bytes(const Work& work) = 0;

  /// Gives cached memory back if it exceeds `keep_bytes`. No sampler may be alive.
  virtual void trim_memory(std::int64_t keep_bytes) = 0;

  /// False after an error that outlasts the case, such as a GPU's access out of bounds.
  virtual bool usable() = 0;

  /// Runs `work` to its end inside a range that a profiler shows under `name`.
  virtual void run_in_profiler_range(const std::string& name, const Work& work) = 0;
};

/// Opens "cpu", "cuda" or "cuda:N". An empty name means the first GPU, or the CPU if there is none.
/// Throws std::invalid_argument for a name that is malformed or names a device that is absent.
std::unique_ptr<Device> open_device(const std::string& name);

}  // namespace fusekit::app
