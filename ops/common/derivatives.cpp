#include "common/derivatives.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace fusekit {
namespace {

void redispatch_past_transforms(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  // Autograd's key is added because inference mode takes it away, and would send wrappers to a device's kernel.
  op.redispatchBoxed((keys & c10::autocast_dispatch_keyset).add(c10::DispatchKey::AutogradCPU), stack);
}

}  // namespace

bool has_tangent(at::TensorList tensors) {
  return std::ranges::any_of(tensors, [](const at::Tensor& tensor) { return has_tangent(tensor); });
}

bool backward_needs_formula(const variable_list& grads) {
  // autograd.grad's `is_grads_batched` has a vmap of its own, older than torch.func's.
  const auto is_batched = [](const at::Tensor& grad) { return grad.key_set().has(c10::DispatchKey::Batched); };
  return c10::GradMode::is_enabled() || needs_formula(grads) || std::ranges::any_of(grads, is_batched);
}

variable_list gradients_through(const Formula& formula, variable_list inputs, const variable_list& grads) {
  const bool create_graph = c10::GradMode::is_enabled();
  const c10::AutoGradMode recording(true);
  const BelowAutocast guard;
  const auto is_variable = [](const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
  variable_list variables;
  for (at::Tensor& input : inputs) {
    // With an alias for each, an input that was computed from another input adds nothing to that one's gradient.
    if (is_variable(input)) variables.push_back(input = input.alias());
  }
  const variable_list outputs = formula(inputs);
  variable_list roots;
  variable_list seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!grads[i].defined() || !is_variable(outputs[i])) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(grads[i]);
  }

  variable_list gradients(inputs.size());
  if (roots.empty()) return gradients;
  const variable_list found =
      torch::autograd::grad(roots, variables, seeds, std::nullopt, create_graph, /*allow_unused=*/true);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (is_variable(inputs[i])) gradients[i] = found[next++];
  }
  return gradients;
}

at::Tensor sum_of_gradients(const at::Tensor& a, const at::Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a.add(b) : a;
}

void bypass_transforms(torch::Library& library, const std::string& name) {
  library.impl(name.c_str(), c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
               torch::CppFunction::makeFromBoxedFunction<redispatch_past_transforms>());
}

}  // namespace fusekit
