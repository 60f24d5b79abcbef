// CUDA graphs whose memory comes from one long-lived pool.
//
// at::cuda::CUDAGraph is not used: a capture that fails leaves it, and the random generator, unusable.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include <memory>

#include "run/device.h"

namespace fusekit::app {

/// Memory for what captured work allocates. Graphs that share it overwrite each other's outputs, which nobody reads,
/// and spare each other thousands of calls to cudaMalloc.
class GraphPool {
 public:
  explicit GraphPool(c10::DeviceIndex device);
  ~GraphPool();
  GraphPool(const GraphPool&) = delete;
  GraphPool& operator=(const GraphPool&) = delete;

  [[nodiscard]] c10::MempoolId_t id() const { return id_; }

 private:
  c10::DeviceIndex device_;
  c10::MempoolId_t id_;
};

class Graph {
 public:
  /// Records what `work` puts on `stream`, which must be the current one. `pool` must outlive the graph.
  Graph(const Work& work, c10::cuda::CUDAStream stream, const GraphPool& pool);

  /// The number of kernels, copies and fills.
  [[nodiscard]] int launches() const;

  /// Makes the graph ready to replay.
  void instantiate();

  void replay() const;

 private:
  c10::cuda::CUDAStream stream_;
  std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph_{nullptr, &cudaGraphDestroy};
  std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> executable_{nullptr, &cudaGraphExecDestroy};
};

}  // namespace fusekit::app
