// The kernels give first derivatives in reverse mode. Everything else goes through an op's plain formula, which ATen
// differentiates and batches: torch.func's transforms, forward-mode gradients, and a backward that is differentiated.
#pragma once

#include <functional>

#include "common/dispatch.h"

namespace fusekit {

inline bool has_tangent(const at::Tensor& tensor) { return tensor.defined() && tensor._fw_grad(/*level=*/0).defined(); }
inline bool has_tangent(const OptionalTensor& tensor) { return tensor.has_value() && has_tangent(*tensor); }
bool has_tangent(at::TensorList tensors);

/// An argument that is no tensor.
template <typename Value>
requires(!std::is_convertible_v<Value, at::TensorList>) bool has_tangent(const Value& /*value*/) { return false; }

/// Whether a call with these arguments must take the formula.
template <typename... Arguments>
bool needs_formula(const Arguments&... arguments) {
  return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode) ||
         (has_tangent(arguments) || ...);
}

/// Whether a backward with these incoming gradients must take the formula.
bool backward_needs_formula(const variable_list& grads);

using Formula = std::function<variable_list(const variable_list&)>;

/// The gradient of each of `inputs` that requires one, from the gradients of `formula`'s outputs. Any input or incoming
/// gradient may be undefined. The results can be differentiated, with respect to `inputs` and to `grads`.
variable_list gradients_through(const Formula& formula, variable_list inputs, const variable_list& grads);

/// A formula's result in `model`'s dtype, and contiguous like a kernel's.
inline at::Tensor narrowed_like(const at::Tensor& model, const at::Tensor& value) {
  return value.to(model.scalar_type()).contiguous();
}

/// `a + b`, where an undefined gradient is zero.
at::Tensor sum_of_gradients(const at::Tensor& a, const at::Tensor& b);

/// Lets the op `name` skip torch.func's interpreters. Autocast still sees the call, and then the op's autograd or
/// composite kernel, which must ask `needs_formula`.
void bypass_transforms(torch::Library& library, const std::string& name);

}  // namespace fusekit
