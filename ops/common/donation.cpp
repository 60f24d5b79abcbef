#include "common/donation.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <torch/csrc/autograd/graph_task.h>

namespace fusekit {

void offer_saved_outputs(AutogradContext* context) {
  context->saved_data["offered"] = !at::SavedTensorDefaultHooks::get_hooks().has_value();
}

bool may_overwrite(AutogradContext* context, const at::Tensor& saved) {
  constexpr std::size_t kGraphAndCaller = 2;
  const bool may = context->saved_data["offered"].toBool() && !torch::autograd::get_current_graph_task_keep_graph() &&
                   may_overwrite(saved) && saved.storage().use_count() <= kGraphAndCaller;
  if (may) saved.unsafeGetTensorImpl()->bump_version();
  return may;
}

bool may_overwrite(const at::Tensor& temporary) {
  return !c10::GradMode::is_enabled() && !at::isTensorSubclassLike(temporary);
}

void free_memory_of(const at::Tensor& tensor) { tensor.storage().unsafeGetStorageImpl()->reset(); }

}  // namespace fusekit
