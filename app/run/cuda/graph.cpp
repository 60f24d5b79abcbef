#include "run/cuda/graph.h"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAException.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <tuple>
#include <vector>

namespace fusekit::app {

namespace allocator = c10::cuda::CUDACachingAllocator;

GraphPool::GraphPool(c10::DeviceIndex device) : device_(device), id_(at::cuda::graph_pool_handle()) {
  allocator::createOrIncrefPool(device_, id_);
}

GraphPool::~GraphPool() { allocator::releasePool(device_, id_); }

Graph::Graph(const Work& work, c10::cuda::CUDAStream stream, const GraphPool& pool) : stream_(stream) {
  allocator::beginAllocateToPool(stream.device_index(), pool.id(),
                                 [captured = stream.stream()](cudaStream_t other) { return other == captured; });
  const auto leave_pool = c10::make_scope_exit([&] {
    allocator::endAllocateToPool(stream.device_index(), pool.id());
    allocator::releasePool(stream.device_index(), pool.id());
  });

  cudaError_t status = cudaSuccess;
  C10_CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  {
    // The capture must end even if the work throws, or the stream is lost to every later case.
    const auto end_capture = c10::make_scope_exit([&] {
      cudaGraph_t graph = nullptr;
      status = cudaStreamEndCapture(stream, &graph);
      graph_.reset(graph);
      std::ignore = cudaGetLastError();
    });
    work();
  }
  TORCH_CHECK(status == cudaSuccess, "the work cannot be captured in a graph: ", cudaGetErrorString(status));
}

int Graph::launches() const {
  std::size_t count = 0;
  C10_CUDA_CHECK(cudaGraphGetNodes(graph_.get(), nullptr, &count));
  if (count == 0) return 0;
  std::vector<cudaGraphNode_t> nodes(count);
  C10_CUDA_CHECK(cudaGraphGetNodes(graph_.get(), nodes.data(), &count));
  return static_cast<int>(std::ranges::count_if(nodes, [](cudaGraphNode_t node) {
    cudaGraphNodeType type{};
    C10_CUDA_CHECK(cudaGraphNodeGetType(node, &type));
    return type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemcpy || type == cudaGraphNodeTypeMemset;
  }));
}

void Graph::instantiate() {
  cudaGraphExec_t executable = nullptr;
  C10_CUDA_CHECK(cudaGraphInstantiate(&executable, graph_.get()));
  executable_.reset(executable);
  C10_CUDA_CHECK(cudaGraphUpload(executable, stream_));
}

void Graph::replay() const { C10_CUDA_CHECK(cudaGraphLaunch(executable_.get(), stream_)); }

}  // namespace fusekit::app
