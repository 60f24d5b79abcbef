// softplus(x) = log(1 + exp(x)), with one thread for each element.
#include <cmath>
#include <cstdint>

// In this form, exp cannot overflow.
__host__ __device__ float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

__global__ void softplus_kernel(const float* x, float* y, std::int64_t size) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) y[i] = softplus(x[i]);
}

cudaError_t softplus_on_gpu(const float* x, float* y, std::int64_t size, cudaStream_t stream) {
  constexpr int kThreads = 256;
  if (size > 0) softplus_kernel<<<(size + kThreads - 1) / kThreads, kThreads, 0, stream>>>(x, y, size);
  return cudaGetLastError();
}

void softplus_on_cpu(const float* x, float* y, std::int64_t size) {
  for (std::int64_t i = 0; i < size; ++i) y[i] = softplus(x[i]);
}
