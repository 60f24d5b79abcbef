#include "common/stream.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "common/driver.h"

namespace fusekit {
namespace {

DeviceInfo describe_context(int index, CUstream stream) {
  static const auto current = driver_function<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent", 4000);
  static const auto context_of = driver_function<PFN_cuStreamGetCtx_v9020>("cuStreamGetCtx", 9020);
  static const auto id_of = driver_function<PFN_cuCtxGetId_v12000>("cuCtxGetId", 12000);
  static const auto resource_of = driver_function<PFN_cuCtxGetDevResource_v12040>("cuCtxGetDevResource", 12040);
  CUcontext context = nullptr;
  unsigned long long id = 0;
  // A thread that has made no runtime call yet, such as autograd's, has no context for the driver to use.
  check_cuda(current(&context));
  if (context == nullptr) check_cuda(cudaSetDevice(index));
  check_cuda(context_of(stream, &context));
  check_cuda(id_of(context, &id));

  thread_local DeviceInfo last;
  if (last.sm_count == 0 || last.context_id != id) {
    CUdevResource sms{};
    check_cuda(resource_of(context, &sms, CU_DEV_RESOURCE_TYPE_SM));
    const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(static_cast<c10::DeviceIndex>(index));
    last = {index, static_cast<int>(sms.sm.smCount), properties.major * 10 + properties.minor,
            static_cast<int>(properties.sharedMemPerBlockOptin), id};
  }
  return last;
}

}  // namespace

Stream current_stream(int device) {
  CUstream_st* const handle = c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(device)).stream();
  return {handle, describe_context(device, handle)};
}

void check_cuda(int status) { C10_CUDA_CHECK(static_cast<cudaError_t>(status)); }

}  // namespace fusekit
