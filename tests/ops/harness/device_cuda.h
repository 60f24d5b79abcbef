// What the GPU tests observe beyond values: launches and memory.
#pragma once

#include <ATen/cuda/CUDAGraph.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace fusekit::test {

/// The work of a function, captured on a stream of its own and not yet run.
class Captured {
 public:
  explicit Captured(const std::function<void()>& work);

  /// Runs the work on the current stream.
  void replay() { graph_.replay(); }
  /// Kernels, copies and fills.
  std::size_t launches();
  /// The size of the largest grid among fusekit's kernels.
  unsigned most_ctas();
  /// The name of each of fusekit's kernels, marked if it runs in blocks of one warp.
  std::vector<std::string> own_kernels();

 private:
  std::vector<std::pair<std::string, cudaKernelNodeParams>> own_launches();

  at::cuda::CUDAGraph graph_{/*keep_graph=*/true};
};

/// Whether the GPU has that much room, once the allocator has given back what it caches.
bool has_free_bytes(std::int64_t bytes);

/// The bytes that live tensors have asked the allocator for.
std::int64_t live_bytes();

/// The most that `live_bytes` rises during `work`, which is run once before to set up cuBLAS's workspaces.
std::int64_t peak_bytes(const std::function<void()>& work);

}  // namespace fusekit::test
