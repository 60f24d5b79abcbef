// The CPU as a Device: wall-clock timing, and an allocator that counts bytes.
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <new>

#include "run/backends.h"

namespace fusekit::app {
namespace {

std::int64_t physical_memory_bytes() {
  static const std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

/// Keeps each block's size in a header, because a raw deleter gets nothing but the address.
class WatchedAllocator final : public c10::Allocator {
 public:
  static inline std::atomic<std::int64_t> live = 0;
  static inline std::atomic<std::int64_t> peak = 0;

  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::Device(c10::kCPU)};
    const auto size = static_cast<std::int64_t>(bytes);
    // Linux would grant the request, then kill the process when it touches the pages.
    TORCH_CHECK_WITH(OutOfMemoryError, size <= physical_memory_bytes() / 4 * 3 - live, "out of memory: ", bytes,
                     " bytes more do not fit in this machine");
    // A refusal must be a std::bad_alloc. c10::alloc_cpu throws the same type as any other error.
    auto* header = static_cast<std::byte*>(::operator new(bytes + c10::gAlignment, kAlignment));
    std::memcpy(header, &size, sizeof size);
    peak = std::max(peak.load(), live += size);
    void* data = header + c10::gAlignment;
    return {data, data, &release, c10::Device(c10::kCPU)};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static constexpr std::align_val_t kAlignment{c10::gAlignment};

  static void release(void* data) {
    if (data == nullptr) return;
    auto* header = static_cast<std::byte*>(data) - c10::gAlignment;
    std::int64_t size = 0;
    std::memcpy(&size, header, sizeof size);
    live -= size;
    ::operator delete(header, kAlignment);
  }
};

class CpuDevice final : public Device {
 public:
  CpuDevice() {
    static WatchedAllocator allocator;
    c10::SetCPUAllocator(&allocator);
    info_.name = "CPU";
    info_.memory_bytes = physical_memory_bytes();
    info_.cache_bytes = std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  Sampler sampler(Timing timing, Work work) override {
    TORCH_CHECK(timing == Timing::kHost, "the CPU has host timing only");
    return [work = std::move(work)] { return Sample{.us = wall_us(work)}; };
  }

  std::optional<int> count_launches(const Work& /*work*/) override { return std::nullopt; }

  std::int64_t peak_bytes(const Work& work) override {
    const std::int64_t before = WatchedAllocator::live;
    WatchedAllocator::peak = before;
    work();
    return WatchedAllocator::peak - before;
  }

  void trim_memory(std::int64_t /*keep_bytes*/) override {}

  bool usable() override { return true; }

  void run_in_profiler_range(const std::string& /*name*/, const Work& work) override { work(); }

 private:
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> open_cpu() { return std::make_unique<CpuDevice>(); }

}  // namespace fusekit::app
