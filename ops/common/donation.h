// A backward may write its results over what its forward saved, if nobody can read that again.
#pragma once

#include "common/dispatch.h"

namespace fusekit {

/// The forward calls this function if it saves outputs of its own that the caller never sees.
void offer_saved_outputs(AutogradContext* context);

/// Whether the backward may overwrite `saved`, one of those outputs: the graph is not retained, no hook has had the
/// tensor, and nothing traces the call. If so, `saved` counts as modified, so a backward that fails cannot be retried.
bool may_overwrite(AutogradContext* context, const at::Tensor& saved);

/// Whether a backward may overwrite a tensor that it has just made.
bool may_overwrite(const at::Tensor& temporary);

/// Frees a tensor that the backward may overwrite and will not read again. The graph would hold it to the backward's
/// end.
void free_memory_of(const at::Tensor& tensor);

}  // namespace fusekit
