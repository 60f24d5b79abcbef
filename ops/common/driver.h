// Functions of the CUDA driver, looked up at run time so that the library loads on a machine without a driver.
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include "common/stream.h"

namespace fusekit {

/// Keep the result in a static: the look-up is slow. `version` is the CUDA version in the name of `Function`.
template <typename Function>
Function driver_function(const char* name, unsigned version) {
  void* function = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault));
  check_cuda(function != nullptr ? cudaSuccess : cudaErrorCallRequiresNewerDriver);
  return reinterpret_cast<Function>(function);
}

}  // namespace fusekit
