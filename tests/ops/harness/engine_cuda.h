// Whether the GEMM engine must be there. The tests decide this without asking the library, so that a library which
// has lost the engine fails the tests rather than skip them.
#pragma once

#include <ATen/cuda/CUDAContextLight.h>
#include <gtest/gtest.h>

namespace fusekit::test {

inline bool engine_expected() {
  const cudaDeviceProp& gpu = *at::cuda::getCurrentDeviceProperties();
  return FUSEKIT_BUILT_FOR_HOPPER != 0 && gpu.major == 9 && gpu.minor == 0;
}

}  // namespace fusekit::test

/// Leaves a test that found no engine: as failed on compute capability 9.0, and as skipped elsewhere.
#define FUSEKIT_SKIP_WITHOUT_ENGINE()                                                               \
  do {                                                                                              \
    if (::fusekit::test::engine_expected()) FAIL() << "products took the fallback on a Hopper GPU"; \
    GTEST_SKIP() << "this GPU or build has only the fallback";                                      \
  } while (false)
