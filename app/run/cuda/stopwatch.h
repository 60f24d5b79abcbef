// Times work on the GPU's own clock, with none of the host's time in it.
#pragma once

#include <c10/cuda/CUDAStream.h>

#include <chrono>
#include <memory>

#include "run/cuda/probes.h"
#include "run/device.h"

namespace fusekit::app {

class Stopwatch {
 public:
  explicit Stopwatch(c10::cuda::CUDAStream stream);

  /// Holds the stream behind a gate while the host queues `work` between two events, then lets it all run.
  /// The gate opens by itself after `patience`, or work that waits for the GPU would never return.
  Sample time(const Work& work, std::chrono::nanoseconds patience);

  /// Whether the gate opened by itself in the last sample, which may then hold host time.
  [[nodiscard]] bool ran_out_of_patience() const { return mailbox_->gate_timed_out != 0; }

  /// Waits for the device, and returns its clock over its highest.
  double clock_fraction();

 private:
  using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;
  static Event make_event();

  c10::cuda::CUDAStream stream_;
  std::unique_ptr<Mailbox, decltype(&cudaFreeHost)> mailbox_{nullptr, &cudaFreeHost};
  Event start_ = make_event();
  Event stop_ = make_event();
  double highest_mhz_ = 0;
};

}  // namespace fusekit::app
