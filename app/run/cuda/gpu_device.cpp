// A GPU as a Device. All work goes to one side stream, because the default stream cannot be captured.
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <nvtx3/nvToolsExt.h>

#include <fstream>

#include "run/backends.h"
#include "run/cuda/graph.h"
#include "run/cuda/stopwatch.h"

namespace fusekit::app {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;
using namespace std::chrono_literals;

constexpr auto kAllPools = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);

std::string version_text(int version) { return c10::str(version / 1000, '.', version % 1000 / 10); }

/// The kernel module's version, such as 580.65.06, or else the newest CUDA that the driver supports.
std::string driver_version() {
  std::ifstream file("/proc/driver/nvidia/version");
  for (std::string word; file >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  int version = 0;
  C10_CUDA_CHECK(cudaDriverGetVersion(&version));
  return "for CUDA " + version_text(version);
}

DeviceInfo describe(c10::DeviceIndex index) {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  int runtime = 0;
  C10_CUDA_CHECK(cudaRuntimeGetVersion(&runtime));
  return {.torch = {c10::kCUDA, index},
          .name = properties.name,
          .driver_version = driver_version(),
          .cuda_version = version_text(runtime),
          .memory_bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
          .cache_bytes = properties.l2CacheSize};
}

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(c10::DeviceIndex index)
      : info_(describe(index)),
        stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index)),
        on_stream_(stream_),
        stopwatch_(stream_),
        pool_(std::in_place, index) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  Sampler sampler(Timing timing, Work work) override {
    if (timing == Timing::kGraph) return graph_sampler(work);
    if (timing == Timing::kCold) return [this, work = std::move(work)] { return cold_sample(work); };
    return [this, work = std::move(work)] { return host_sample(work); };
  }

  std::optional<int> count_launches(const Work& work) override { return Graph(work, stream_, *pool_).launches(); }

  std::int64_t peak_bytes(const Work& work) override {
    allocator::resetPeakStats(index());
    const std::int64_t before = allocator::getDeviceStats(index()).requested_bytes[kAllPools].current;
    work();
    return allocator::getDeviceStats(index()).requested_bytes[kAllPools].peak - before;
  }

  void trim_memory(std::int64_t keep_bytes) override {
    if (allocator::getDeviceStats(index()).reserved_bytes[kAllPools].current <= keep_bytes) return;
    pool_.emplace(index());
    allocator::emptyCache();
  }

  bool usable() override {
    std::ignore = cudaGetLastError();
    return cudaDeviceSynchronize() == cudaSuccess;
  }

  void run_in_profiler_range(const std::string& name, const Work& work) override {
    c10::cuda::device_synchronize();
    nvtxRangePushA(name.c_str());
    const auto pop = c10::make_scope_exit([] { nvtxRangePop(); });
    work();
    c10::cuda::device_synchronize();
  }

 private:
  [[nodiscard]] c10::DeviceIndex index() const { return info_.torch.index(); }

  Sampler graph_sampler(const Work& work) {
    const auto graph = std::make_shared<Graph>(work, stream_, *pool_);
    graph->instantiate();
    // A launch that outlasts the gate has filled the GPU's queue, so the GPU has work enough and no harm is done.
    return [this, graph] { return stopwatch_.time([&] { graph->replay(); }, 20ms); };
  }

  Sample cold_sample(const Work& work) {
    flush_cache();
    const Sample sample = stopwatch_.time(work, 1s);
    TORCH_CHECK(!stopwatch_.ran_out_of_patience(), "the call waits for the GPU, so it cannot be queued ahead");
    return sample;
  }

  Sample host_sample(const Work& work) {
    c10::cuda::device_synchronize();
    const double us = wall_us([&] {
      work();
      c10::cuda::device_synchronize();
    });
    return {.us = us, .clock_fraction = stopwatch_.clock_fraction()};
  }

  /// Reads rather than writes: dirty lines would be written back on the timed call's bill.
  void flush_cache() {
    if (!ballast_.defined()) ballast_ = at::zeros({info_.cache_bytes}, at::device(info_.torch).dtype(at::kFloat));
    std::ignore = ballast_.sum();
  }

  DeviceInfo info_;
  c10::cuda::CUDAStream stream_;
  c10::cuda::CUDAStreamGuard on_stream_;
  Stopwatch stopwatch_;
  std::optional<GraphPool> pool_;
  at::Tensor ballast_;  // four times the size of L2
};

}  // namespace

int gpu_count() { return c10::cuda::device_count(); }

std::unique_ptr<Device> open_gpu(int index) {
  at::globalContext().lazyInitDevice(c10::kCUDA);
  return std::make_unique<GpuDevice>(static_cast<c10::DeviceIndex>(index));
}

}  // namespace fusekit::app
