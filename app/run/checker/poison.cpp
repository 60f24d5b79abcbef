#include "run/checker/poison.h"

#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstring>
#include <mutex>

#ifdef FUSEKIT_WITH_CUDA
#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#endif

namespace fusekit::app {
namespace {

constexpr int kNanByte = 0xFF;  // all ones is a NaN in every floating-point type

std::atomic<int> cpu_guards = 0;
std::atomic<int> cuda_guards = 0;

/// Stands in front of the CPU's allocator while a guard lives.
struct PoisoningAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr memory = inner->allocate(bytes);
    if (bytes > 0) std::memset(memory.get(), kNanByte, bytes);
    return memory;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return inner->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

  c10::Allocator* inner = nullptr;
};

PoisoningAllocator poisoning_allocator;

/// The caching allocator cannot forget an observer, so one observer serves the whole process.
void observe_cuda_allocator() {
#ifdef FUSEKIT_WITH_CUDA
  using c10::cuda::CUDACachingAllocator::TraceEntry;
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const TraceEntry& entry) {
    if (cuda_guards == 0 || entry.action_ != TraceEntry::ALLOC) return;
    auto* memory = reinterpret_cast<void*>(entry.addr_);  // NOLINT(performance-no-int-to-ptr)
    C10_CUDA_CHECK(cudaMemsetAsync(memory, kNanByte, entry.size_, static_cast<cudaStream_t>(entry.stream_)));
  });
#endif
}

}  // namespace

PoisonedAllocations::PoisonedAllocations(c10::Device device) : device_(device) {
  if (device.is_cuda()) {
    static std::once_flag observed;
    std::call_once(observed, observe_cuda_allocator);
    ++cuda_guards;
  } else if (++cpu_guards == 1) {
    poisoning_allocator.inner = c10::GetCPUAllocator();
    c10::SetCPUAllocator(&poisoning_allocator);
  }
}

PoisonedAllocations::~PoisonedAllocations() {
  if (device_.is_cuda()) {
    --cuda_guards;
  } else if (--cpu_guards == 0) {
    c10::SetCPUAllocator(poisoning_allocator.inner);
  }
}

}  // namespace fusekit::app
