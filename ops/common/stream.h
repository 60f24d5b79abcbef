// Where a launcher sends its work. This header needs neither LibTorch nor CUDA.
#pragma once

struct CUstream_st;

namespace fusekit {

struct DeviceInfo {
  int index = 0;
  int sm_count = 0;
  int compute_capability = 0;  ///< 90 for Hopper
};

struct Stream {
  CUstream_st* handle = nullptr;
  DeviceInfo device;
};

/// Throws c10::Error unless `status`, a cudaError_t, is success.
void check_cuda(int status);

}  // namespace fusekit
