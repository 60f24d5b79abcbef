#include "harness/device_cuda.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>

namespace fusekit::test {
namespace {

c10::CachingAllocator::Stat requested() {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(c10::cuda::current_device()).requested_bytes.front();
}

/// Autograd's thread lets go of a backward's tensors only after it has woken the caller, but before its next task.
void wait_for_autograd() {
  const at::Tensor nothing = at::empty({0}, at::kCUDA).requires_grad_();
  nothing.neg().backward(nothing.detach());
}

}  // namespace

Captured::Captured(const std::function<void()>& work) {
  static const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  const c10::cuda::CUDAStreamGuard guard(stream);
  graph_.capture_begin();
  try {
    work();
  } catch (...) {
    graph_.capture_end();  // A stream left capturing would fail every later test.
    throw;
  }
  graph_.capture_end();
}

std::size_t Captured::launches() {
  std::size_t nodes = 0;
  C10_CUDA_CHECK(cudaGraphGetNodes(graph_.raw_cuda_graph(), nullptr, &nodes));
  return nodes;
}

std::vector<std::pair<std::string, cudaKernelNodeParams>> Captured::own_launches() {
  std::size_t count = launches();
  std::vector<cudaGraphNode_t> nodes(count);
  C10_CUDA_CHECK(cudaGraphGetNodes(graph_.raw_cuda_graph(), nodes.data(), &count));
  std::vector<std::pair<std::string, cudaKernelNodeParams>> found;
  for (cudaGraphNode_t node : nodes) {
    cudaKernelNodeParams launch{};
    const char* name = nullptr;
    // The runtime has no answer for a node that is no kernel, or for cuBLAS's kernels.
    if (cudaGraphKernelNodeGetParams(node, &launch) != cudaSuccess ||
        cudaFuncGetName(&name, launch.func) != cudaSuccess) {
      std::ignore = cudaGetLastError();
    } else if (std::string_view(name).find("fusekit") != std::string_view::npos) {
      found.emplace_back(name, launch);
    }
  }
  return found;
}

unsigned Captured::most_ctas() {
  unsigned most = 0;
  for (const auto& [name, launch] : own_launches()) most = std::max(most, launch.gridDim.x * launch.gridDim.y);
  return most;
}

std::vector<std::string> Captured::own_kernels() {
  constexpr unsigned kWarp = 32;
  std::vector<std::string> names;
  for (const auto& [name, launch] : own_launches()) {
    const unsigned threads = launch.blockDim.x * launch.blockDim.y * launch.blockDim.z;
    names.push_back(name + (threads <= kWarp ? " in one warp" : ""));
  }
  return names;
}

bool has_free_bytes(std::int64_t bytes) {
  c10::cuda::CUDACachingAllocator::emptyCache();
  std::size_t free = 0;
  std::size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<std::int64_t>(free) >= bytes;
}

std::int64_t live_bytes() {
  wait_for_autograd();
  return requested().current;
}

std::int64_t peak_bytes(const std::function<void()>& work) {
  work();
  const std::int64_t before = live_bytes();
  c10::cuda::CUDACachingAllocator::resetPeakStats(c10::cuda::current_device());
  work();
  return requested().peak - before;
}

}  // namespace fusekit::test
