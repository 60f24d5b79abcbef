// The two one-thread kernels that stand before and after timed work.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace fusekit::app {

/// Lives in pinned host memory, which both sides can see while a kernel runs.
struct Mailbox {
  int gate_open;       ///< set by the host
  int gate_timed_out;  ///< set by the GPU
  float clock_mhz;     ///< set by the GPU
};

/// Holds `stream` until the host opens the gate, or for `timeout_ns` at most.
cudaError_t launch_gate(Mailbox* mailbox, std::uint64_t timeout_ns, cudaStream_t stream);

/// Measures the SM clock against the GPU's real-time counter.
cudaError_t launch_clock_probe(Mailbox* mailbox, cudaStream_t stream);

}  // namespace fusekit::app
