// What every op needs to go through LibTorch's dispatcher and autograd.
#pragma once

#include "common/libtorch.h"
#include "common/tensors.h"

namespace fusekit {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// A handle on a dispatcher op, such as "fusekit::k_update". The look-up is slow, so keep the handle in a static.
template <typename Signature>
c10::TypedOperatorHandle<Signature> find_op(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

/// A forward-mode gradient counts too, so that autograd refuses that gradient rather than drop it in silence.
inline bool needs_gradient(const at::Tensor& tensor) {
  return tensor.defined() &&
         ((tensor.requires_grad() && c10::GradMode::is_enabled()) || tensor._fw_grad(/*level=*/0).defined());
}

inline bool needs_gradient(const OptionalTensor& tensor) { return tensor.has_value() && needs_gradient(*tensor); }

/// An argument that is no tensor.
template <typename Value>
bool needs_gradient(const Value& /*value*/) {
  return false;
}

/// When no argument needs a gradient, an op skips its autograd Function, whose call alone costs microseconds.
template <typename... Arguments>
bool any_needs_gradient(const Arguments&... arguments) {
  return (needs_gradient(arguments) || ...);
}

/// In this guard's scope, dispatcher calls go to the device's kernel.
using BelowAutograd = at::AutoDispatchBelowADInplaceOrView;

/// In this guard's scope, autocast leaves every call alone.
struct BelowAutocast : c10::impl::ExcludeDispatchKeyGuard {
  BelowAutocast() : ExcludeDispatchKeyGuard(c10::autocast_dispatch_keyset) {}
};

/// The autograd kernel of a backward op. A second derivative through that op is then an error that names the op.
inline torch::CppFunction no_second_derivative() { return torch::autograd::autogradNotImplementedFallback(); }

}  // namespace fusekit
