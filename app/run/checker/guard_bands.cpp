// The CUDA allocator has no way to pad a block, so the bands are added in the dispatcher, for both devices alike.
#include "run/checker/guard_bands.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/from_blob.h>
#include <torch/library.h>

namespace fusekit::app {
namespace {

constexpr std::int64_t kBandBytes = 64 << 10;
constexpr int kBandByte = 0xA5;  // not the poison's byte, which a kernel that also reads too far would copy here

GuardBands* active_bands = nullptr;

at::Tensor band_behind(const c10::Storage& storage) {
  return at::from_blob(static_cast<char*>(storage.mutable_data()) + storage.nbytes(), {kBandBytes},
                       at::device(storage.device()).dtype(at::kByte));
}

void empty_with_band(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below(GuardBands::kKey);
  op.callBoxed(stack);
  if (active_bands != nullptr) active_bands->add_band(stack->back().toTensor());
}

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericMode, library) { library.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, TESTING_ONLY_GenericMode, library) {
  library.impl("empty.memory_format", torch::CppFunction::makeFromBoxedFunction<empty_with_band>());
  library.impl("empty_strided", torch::CppFunction::makeFromBoxedFunction<empty_with_band>());
}

}  // namespace

GuardBands::GuardBands(c10::Device device) : device_(device), intercept_(kKey) { active_bands = this; }

GuardBands::~GuardBands() { active_bands = nullptr; }

void GuardBands::add_band(const at::Tensor& tensor) {
  // torch.compile's stand-ins are Python subclasses, and claim a device on which they have no memory.
  if (tensor.device() != device_ || !tensor.has_storage() || tensor.key_set().has(c10::DispatchKey::Python)) return;
  const c10::Storage& storage = tensor.storage();
  if (storage.nbytes() == 0 || storage.allocator() == nullptr) return;
  storage.set_data_ptr_noswap({nullptr, device_});  // frees the first block before the second is taken
  storage.set_data_ptr_noswap(storage.allocator()->allocate(storage.nbytes() + kBandBytes));
  band_behind(storage).fill_(kBandByte);
  const std::scoped_lock lock(mutex_);
  banded_.emplace(storage.unsafeGetStorageImpl(),
                  Banded{storage.getWeakStorageImpl(), storage.data(), storage.nbytes()});
}

std::int64_t GuardBands::bytes_overrun(const at::Tensor& tensor) const {
  if (!tensor.defined() || !tensor.has_storage()) return 0;
  const c10::Storage& storage = tensor.storage();
  const auto found = banded_.find(storage.unsafeGetStorageImpl());
  // A storage that was resized has left its band behind.
  if (found == banded_.end() || found->second.data != storage.data() || found->second.bytes != storage.nbytes())
    return 0;
  return band_behind(storage).ne(kBandByte).sum().item<std::int64_t>();
}

}  // namespace fusekit::app
