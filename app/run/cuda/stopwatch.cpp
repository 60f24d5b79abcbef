#include "run/cuda/stopwatch.h"

#include <c10/cuda/CUDAException.h>
#include <c10/util/ScopeExit.h>

#include <atomic>

namespace fusekit::app {

Stopwatch::Event Stopwatch::make_event() {
  cudaEvent_t event = nullptr;
  C10_CUDA_CHECK(cudaEventCreate(&event));
  return {event, &cudaEventDestroy};
}

Stopwatch::Stopwatch(c10::cuda::CUDAStream stream) : stream_(stream) {
  void* memory = nullptr;
  C10_CUDA_CHECK(cudaHostAlloc(&memory, sizeof(Mailbox), cudaHostAllocMapped));
  mailbox_.reset(new (memory) Mailbox{});

  int khz = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&khz, cudaDevAttrClockRate, stream.device_index()));
  highest_mhz_ = khz / 1e3;
}

Sample Stopwatch::time(const Work& work, std::chrono::nanoseconds patience) {
  *mailbox_ = {};
  C10_CUDA_CHECK(launch_gate(mailbox_.get(), patience.count(), stream_));
  {
    const auto open = c10::make_scope_exit([this] { std::atomic_ref(mailbox_->gate_open).store(1); });
    C10_CUDA_CHECK(cudaEventRecord(start_.get(), stream_));
    work();
    C10_CUDA_CHECK(cudaEventRecord(stop_.get(), stream_));
  }
  const double clock = clock_fraction();
  float ms = 0;
  C10_CUDA_CHECK(cudaEventElapsedTime(&ms, start_.get(), stop_.get()));
  return {.us = ms * 1e3, .clock_fraction = clock};
}

double Stopwatch::clock_fraction() {
  C10_CUDA_CHECK(launch_clock_probe(mailbox_.get(), stream_));
  stream_.synchronize();
  return mailbox_->clock_mhz / highest_mhz_;
}

}  // namespace fusekit::app
