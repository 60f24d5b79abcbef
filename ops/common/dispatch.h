// What every op needs to go through LibTorch's dispatcher and autograd.
#pragma once

#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

// GCC 13 sees an overrun in the vector<bool> of every Function::apply, where there is none.
#pragma GCC diagnostic push
#if __GNUC__ >= 13
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif
#include <torch/csrc/autograd/custom_function.h>
#pragma GCC diagnostic pop

#include <optional>

namespace fusekit {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using OptionalTensor = std::optional<at::Tensor>;

/// A handle on a dispatcher op, such as "fusekit::k_update". Keep it in a static: the look-up is slow.
template <typename Signature>
c10::TypedOperatorHandle<Signature> find_op(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

/// An undefined tensor counts as none.
inline bool given(const OptionalTensor& tensor) { return tensor.has_value() && tensor->defined(); }

inline OptionalTensor if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

/// Forward-mode gradients count, so that they meet an error and are not dropped in silence.
inline bool needs_gradient(const at::Tensor& tensor) {
  return tensor.defined() &&
         ((tensor.requires_grad() && c10::GradMode::is_enabled()) || tensor._fw_grad(/*level=*/0).defined());
}

inline bool needs_gradient(const OptionalTensor& tensor) { return tensor.has_value() && needs_gradient(*tensor); }

/// When false, an op skips its autograd Function, which costs microseconds even if it records nothing.
template <typename... Tensors>
bool any_needs_gradient(const Tensors&... tensors) {
  return (needs_gradient(tensors) || ...);
}

/// When false, autograd and autocast pass the tensors on as they are, for the op's own checks to refuse by name.
template <typename... Tensors>
bool all_floating(const Tensors&... tensors) {
  return ((tensors.defined() && tensors.is_floating_point()) && ...);
}

/// While it lives, dispatcher calls go to the device's kernel.
using BelowAutograd = at::AutoDispatchBelowADInplaceOrView;

/// While it lives, autocast leaves ATen calls alone.
struct BelowAutocast : c10::impl::ExcludeDispatchKeyGuard {
  BelowAutocast() : ExcludeDispatchKeyGuard(c10::autocast_dispatch_keyset) {}
};

/// The autograd kernel of a backward op: differentiating it again is an error that names the op.
inline torch::CppFunction no_second_derivative() { return torch::autograd::autogradNotImplementedFallback(); }

/// Every output and gradient is contiguous, whatever the inputs' strides.
inline at::Tensor contiguous_empty_like(const at::Tensor& model) {
  return at::empty_symint(model.sym_sizes(), model.options());
}

/// For the CPU path: a tensor in the type that arithmetic is done in, fp32 or fp64.
inline at::Tensor widened(const at::Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

/// For the CPU path: `value` rounded once into a new tensor like `model`.
inline at::Tensor rounded_like(const at::Tensor& model, const at::Tensor& value) {
  return contiguous_empty_like(model).copy_(value);
}

}  // namespace fusekit
