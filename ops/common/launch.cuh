// Launching a kernel, and choosing its template arguments at run time.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <atomic>
#include <type_traits>

#include "common/dtype.h"
#include "common/ptx/pdl.cuh"
#include "common/stream.h"

namespace fusekit {

/// For launch bounds: the threads that an SM holds on the architecture being compiled. ptxas refuses to promise more.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
inline constexpr int kThreadsOfTargetSm = 2048;
#else
inline constexpr int kThreadsOfTargetSm = 1536;
#endif

struct LaunchShape {
  dim3 grid;
  dim3 cta;
  int shared_bytes = 0;
  int cluster = 1;  ///< CTAs a cluster, along x
};

namespace detail {

/// Once for each kernel and device: lifts the limit on dynamic shared memory, and finds out whether the code that the
/// device will run contains the PDL wait. PTX for an older GPU lacks the wait, even when compiled on a new GPU.
template <auto kKernel>
bool prepare_kernel(const DeviceInfo& device) {
  enum State : char { kUnknown, kPlain, kWaits };
  static std::atomic<State> states[128];
  std::atomic<State>& state = states[device.index];
  if (state == kUnknown) {
    cudaFuncAttributes kernel;
    int shared_limit = 0;
    check_cuda(cudaFuncGetAttributes(&kernel, kKernel));
    check_cuda(cudaDeviceGetAttribute(&shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device.index));
    check_cuda(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    shared_limit - static_cast<int>(kernel.sharedSizeBytes)));
    state = kernel.ptxVersion >= 90 ? kWaits : kPlain;
  }
  return state == kWaits;
}

}  // namespace detail

/// Whether the device runs `kKernel` as compiled for Hopper or later, and so can launch the kernel in clusters.
template <auto kKernel>
bool has_hopper_code(const DeviceInfo& device) {
  return detail::prepare_kernel<kKernel>(device);
}

/// Launches with PDL where the device allows, so `kKernel` must call `ptx::pdl_wait`.
template <auto kKernel, typename... Arguments>
void launch(const LaunchShape& shape, const Stream& stream, const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (detail::prepare_kernel<kKernel>(stream.device)) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }
  const cudaLaunchConfig_t config{shape.grid,    shape.cta,  static_cast<size_t>(shape.shared_bytes),
                                  stream.handle, attributes, count};
  check_cuda(cudaLaunchKernelEx(&config, kKernel, arguments...));
}

/// Calls `body` with a value of the C++ type that `dtype` names.
template <typename Body>
void with_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Half:
      return body(__half{});
    case DType::BFloat16:
      return body(__nv_bfloat16{});
    case DType::Float:
      return body(float{});
  }
}

/// Calls `body` with a value of T, or of float if `dtype` says so.
template <typename T, typename Body>
void with_type_or_float(DType dtype, Body&& body) {
  dtype == DType::Float ? body(float{}) : body(T{});
}

/// Calls `body` with `flag` as a compile-time constant.
template <typename Body>
void with_flag(bool flag, Body&& body) {
  flag ? body(std::true_type{}) : body(std::false_type{});
}

/// Calls `body` with `value`, which is one of `kValues`, as a compile-time constant.
template <int... kValues, typename Body>
void with_constant(int value, Body&& body) {
  const bool found = ((value == kValues && (body(std::integral_constant<int, kValues>{}), true)) || ...);
  if (!found) check_cuda(cudaErrorInvalidValue);
}

}  // namespace fusekit
