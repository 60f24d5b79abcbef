// Where a launcher sends its work. This header needs neither LibTorch nor CUDA.
#pragma once

struct CUstream_st;

namespace fusekit {

/// A GPU as one CUDA context sees it. A green context has only some of the SMs.
struct DeviceInfo {
  int index = 0;
  int sm_count = 0;
  int compute_capability = 0;         ///< 90 for Hopper
  int shared_bytes = 0;               ///< the most shared memory that a CTA can have
  unsigned long long context_id = 0;  ///< never used twice in a process
};

struct Stream {
  CUstream_st* handle = nullptr;
  DeviceInfo device;
};

/// LibTorch's current stream on `device`, which must be the current device.
Stream current_stream(int device);

/// What a kernel needs of the previous kernel in the stream, under programmatic dependent launch (PDL).
enum class PdlDependency {
  Waits,
  /// The previous kernel is a Hopper GEMM that writes nothing this kernel touches, and reads nothing this kernel
  /// writes. This kernel skips the wait, and starts on any SM that the GEMM does not need, or no longer needs.
  OvertakesGemm,
};

/// Throws c10::Error unless `status`, a cudaError_t, is success.
void check_cuda(int status);

}  // namespace fusekit
