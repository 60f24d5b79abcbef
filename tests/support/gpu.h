// What a test that needs a GPU does on a machine without one.
#pragma once

#include <gtest/gtest.h>
#include <torch/cuda.h>

#include <cstdlib>
#include <string_view>

namespace fusekit::test {

/// Whether there is a GPU and this build has kernels for it.
inline bool have_gpu() {
#ifdef FUSEKIT_CPU_ONLY
  return false;
#else
  return torch::cuda::is_available();
#endif
}

inline bool gpu_required() {
  const char* value = std::getenv("FUSEKIT_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace fusekit::test

/// Without a GPU, leaves the test or its SetUp: as skipped, or as failed when FUSEKIT_REQUIRE_GPU=1.
#define FUSEKIT_NEEDS_GPU()                                                                                       \
  do {                                                                                                            \
    if (::fusekit::test::have_gpu()) break;                                                                       \
    if (::fusekit::test::gpu_required()) FAIL() << "FUSEKIT_REQUIRE_GPU=1, but there is no GPU or no CUDA build"; \
    GTEST_SKIP() << "needs a GPU and a CUDA build";                                                               \
  } while (false)
