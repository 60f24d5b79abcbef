// Shows a write past the end of a tensor, which an allocator's rounding would otherwise hide.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace fusekit::app {

/// In this guard's scope, every tensor that `at::empty` or one of its relatives makes on the device is followed by a
/// band of known bytes. The scope includes a backward on autograd's threads. Only one guard may exist at a time.
class GuardBands {
 public:
  /// The key that LibTorch leaves free for a test harness. It is active only in a guard's scope.
  static constexpr auto kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

  explicit GuardBands(c10::Device device);
  ~GuardBands();
  GuardBands(const GuardBands&) = delete;
  GuardBands& operator=(const GuardBands&) = delete;

  /// How many bytes behind the tensor's memory have changed. 0 for a tensor that has no band.
  [[nodiscard]] std::int64_t bytes_overrun(const at::Tensor& tensor) const;

  /// Moves a new, unfilled tensor into memory that has a band.
  void add_band(const at::Tensor& tensor);

 private:
  struct Banded {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps another storage from taking the key's address
    const void* data;
    std::size_t bytes;
  };

  c10::Device device_;
  c10::impl::IncludeDispatchKeyGuard intercept_;
  std::mutex mutex_;
  std::map<const c10::StorageImpl*, Banded> banded_;
};

}  // namespace fusekit::app
