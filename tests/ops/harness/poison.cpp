#include "harness/poison.h"

#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstring>
#include <mutex>

#ifndef FUSEKIT_CPU_ONLY
#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#endif

namespace fusekit::test {
namespace {

constexpr int kNanByte = 0xFF;  // All ones is a NaN in every floating-point type.

std::atomic<int> live_guards = 0;

class PoisoningCpuAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr memory = c10::GetDefaultCPUAllocator()->allocate(bytes);
    if (live_guards > 0 && bytes > 0) std::memset(memory.get(), kNanByte, bytes);
    return memory;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return c10::GetDefaultCPUAllocator()->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }
};

void hook_cpu_allocator() {
  static PoisoningCpuAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

void hook_cuda_allocator() {
#ifndef FUSEKIT_CPU_ONLY
  using c10::cuda::CUDACachingAllocator::TraceEntry;
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const TraceEntry& entry) {
    if (live_guards == 0 || entry.action_ != TraceEntry::ALLOC) return;
    auto* memory = reinterpret_cast<void*>(entry.addr_);  // NOLINT(performance-no-int-to-ptr)
    C10_CUDA_CHECK(cudaMemsetAsync(memory, kNanByte, entry.size_, static_cast<cudaStream_t>(entry.stream_)));
  });
#endif
}

}  // namespace

PoisonedAllocations::PoisonedAllocations(c10::Device device) {
  static std::once_flag cpu;
  static std::once_flag cuda;
  std::call_once(device.is_cpu() ? cpu : cuda, device.is_cpu() ? hook_cpu_allocator : hook_cuda_allocator);
  ++live_guards;
}

PoisonedAllocations::~PoisonedAllocations() { --live_guards; }

}  // namespace fusekit::test
