#include "run/cuda/probes.h"

#include <cuda/ptx>

namespace fusekit::app {
namespace {

__device__ std::uint64_t now_ns() { return cuda::ptx::get_sreg_globaltimer(); }

/// Waits for the counter to reach `time`. It moves in steps of up to 1 us, so the value returned is a step's edge.
__device__ std::uint64_t wait_until(std::uint64_t time) {
  std::uint64_t now = now_ns();
  while (now < time) now = now_ns();
  return now;
}

__global__ void gate(volatile Mailbox* mailbox, std::uint64_t timeout_ns) {
  const std::uint64_t deadline = now_ns() + timeout_ns;
  while (mailbox->gate_open == 0) {
    if (now_ns() > deadline) {
      mailbox->gate_timed_out = 1;
      return;
    }
  }
}

__global__ void clock_probe(Mailbox* mailbox) {
  constexpr std::uint64_t kSpanNs = 8000;
  const std::uint64_t start = wait_until(now_ns() + 1);
  const auto first_cycle = clock64();
  const std::uint64_t end = wait_until(start + kSpanNs);
  mailbox->clock_mhz = 1e3F * static_cast<float>(clock64() - first_cycle) / static_cast<float>(end - start);
}

}  // namespace

cudaError_t launch_gate(Mailbox* mailbox, std::uint64_t timeout_ns, cudaStream_t stream) {
  gate<<<1, 1, 0, stream>>>(mailbox, timeout_ns);
  return cudaGetLastError();
}

cudaError_t launch_clock_probe(Mailbox* mailbox, cudaStream_t stream) {
  clock_probe<<<1, 1, 0, stream>>>(mailbox);
  return cudaGetLastError();
}

}  // namespace fusekit::app
