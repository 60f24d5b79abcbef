// Tells the driver what softplus computes, and how to call the kernel.
#include <ATen/ops/empty_like.h>
#include <ATen/ops/softplus.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <fusekit/driver.h>

cudaError_t softplus_on_gpu(const float* x, float* y, std::int64_t size, cudaStream_t stream);
void softplus_on_cpu(const float* x, float* y, std::int64_t size);

namespace {

using namespace fusekit::app;

Tensors mine(const Tensors& in) {
  const at::Tensor y = at::empty_like(in[0]);
  const auto* x = in[0].const_data_ptr<float>();
  if (y.is_cuda()) {
    C10_CUDA_CHECK(softplus_on_gpu(x, y.data_ptr<float>(), y.numel(), c10::cuda::getCurrentCUDAStream()));
  } else {
    softplus_on_cpu(x, y.data_ptr<float>(), y.numel());
  }
  return {y};
}

/// The baseline, and on fp64 inputs the reference.
Tensors plain(const Tensors& in) { return {at::softplus(in[0])}; }

Problem describe(const fusekit::config::Case& item, c10::Device /*device*/) {
  const Operand vector{.shape = {item.params.integer("size")}, .dtype = at::kFloat, .slice_dim = 0};
  return {.inputs = {vector.as("x")},
          .outputs = {vector.as("y")},
          .providers = {{"mine", mine}, baseline("torch", plain)},
          .reference = plain};
}

const RegisterWorkload kSoftplus({{.name = "softplus", .axes = {"size"}, .dtypes = {"fp32"}, .passes = {"fwd"}},
                                  describe});

}  // namespace
