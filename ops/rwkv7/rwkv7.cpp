// wkv7 and rwkv7_mix: the schemas, the C++ entry points, autograd and autocast.
#include "fusekit/rwkv7.h"

#include <ATen/ops/zeros_like.h>

#include <algorithm>

#include "common/register_op.h"
#include "rwkv7/cpu.h"
#include "rwkv7/device_kernels.h"
#include "rwkv7/plain.h"

namespace fusekit {
namespace rwkv7 {
namespace {

using Host = DeviceKernels<choose_cpu_path>;

/// Either op through the dispatcher.
TensorPair call(at::TensorList in, const OptionalTensor& state, const OptionalTensor& cu_seqlens, double eps) {
  if (in.size() == kWkv7Inputs) return wkv7(in[kR], in[kW], in[kK], in[kV], in[kA], in[kB], state, cu_seqlens);
  return rwkv7_mix(in[kR], in[kW], in[kK], in[kV], in[kA], in[kG], in[kKk], in[kKa], in[kRk], in[kNormWeight],
                   in[kNormBias], state, cu_seqlens, eps);
}

/// Autograd numbers the inputs and then the state, as the backward op's `wanted` does.
struct Rwkv7 : torch::autograd::Function<Rwkv7> {
  enum Saved : std::uint8_t { kSaved, kState, kCuSeqlens, kFirstInput };

  static variable_list forward(AutogradContext* context, at::TensorList inputs, const OptionalTensor& state,
                               const OptionalTensor& cu_seqlens, double eps) {
    static const auto op = find_op<decltype(Host::forward)>("fusekit::_rwkv7_forward");
    const BelowAutograd guard;
    auto [y, last_state, for_backward] = op.call(inputs, state, cu_seqlens, eps);
    variable_list saved = {for_backward, state.value_or(at::Tensor()), cu_seqlens.value_or(at::Tensor())};
    saved.insert(saved.end(), inputs.begin(), inputs.end());
    context->save_for_backward(saved);
    context->saved_data["eps"] = eps;
    context->set_materialize_grads(false);  // an unused last state must not cost a tensor of zeros
    return {y, last_state};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto op = find_op<decltype(Host::backward)>("fusekit::_rwkv7_backward");
    const variable_list saved = context->get_saved_variables();
    const at::TensorList inputs = at::TensorList(saved).slice(kFirstInput);
    if (backward_needs_formula(grads)) {
      const Formula formula = [&](const variable_list& in) -> variable_list {
        const auto [y, last_state] = plain({at::TensorList(in).slice(0, inputs.size()), in[inputs.size()],
                                            saved[kCuSeqlens], context->saved_data["eps"].toDouble()});
        return {y, last_state};
      };
      variable_list arguments = inputs.vec();
      arguments.insert(arguments.end(), {saved[kState], {}, {}});
      return gradients_through(formula, arguments, grads);
    }
    std::vector<int64_t> wanted;
    for (int64_t place = 0; place < std::ssize(inputs) + (saved[kState].defined() ? 1 : 0); ++place) {
      if (context->needs_input_grad(place)) wanted.push_back(place);
    }
    const at::Tensor dy = grads[0].defined() ? grads[0] : at::zeros_like(inputs[kR]);
    const variable_list computed =
        op.call(dy, if_defined(grads[1]), saved[kSaved], inputs, if_defined(saved[kState]),
                if_defined(saved[kCuSeqlens]), context->saved_data["eps"].toDouble(), wanted);
    variable_list gradients(inputs.size() + 3);
    for (size_t i = 0; i < wanted.size(); ++i) gradients[wanted[i]] = computed[i];
    return gradients;
  }
};

/// An undefined tensor goes straight to the op's checks, which name the argument where autograd would not.
TensorPair with_autograd(at::TensorList inputs, const OptionalTensor& state, const OptionalTensor& cu_seqlens,
                         double eps) {
  if (needs_formula(inputs, state)) return plain({inputs, state, cu_seqlens, eps});
  const auto needs = [](const at::Tensor& input) { return needs_gradient(input); };
  if ((needs_gradient(state) || std::ranges::any_of(inputs, needs)) &&
      std::ranges::all_of(inputs, &at::Tensor::defined)) {
    const variable_list outputs = Rwkv7::apply(inputs, state, cu_seqlens, eps);
    return {outputs[0], outputs[1]};
  }
  const BelowAutograd guard;
  return call(inputs, state, cu_seqlens, eps);
}

/// The activations take r's dtype, as a sum with an fp32 parameter must not cost the op its 16-bit kernels. `w` and the
/// parameters stay as they are if they have that dtype or fp32.
TensorPair with_autocast(at::TensorList inputs, const OptionalTensor& state, const OptionalTensor& cu_seqlens,
                         double eps) {
  const BelowAutocast guard;
  const autocast::Promote to_r(inputs[kR]);
  const autocast::KeepFirst keep(inputs[kR]);
  std::vector<at::Tensor> cast(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    cast[i] = i == kW || i >= kKk ? keep.cast(inputs[i]) : to_r.cast(inputs[i]);
  }
  return call(cast, state, cu_seqlens, eps);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<wkv7>(library,
                    "wkv7(Tensor r, Tensor w, Tensor k, Tensor v, Tensor a, Tensor b, *, Tensor? state=None, "
                    "Tensor? cu_seqlens=None) -> (Tensor, Tensor)")
      .host<Host::Public::wkv7>()
      .differentiable<PublicKernels<with_autograd>::wkv7>()
      .autocast_kernel<PublicKernels<with_autocast>::wkv7>();
  register_op<rwkv7_mix>(library,
                         "rwkv7_mix(Tensor r, Tensor w, Tensor k, Tensor v, Tensor a, Tensor g, Tensor k_k, "
                         "Tensor k_a, Tensor r_k, Tensor norm_weight, Tensor norm_bias, *, Tensor? state=None, "
                         "Tensor? cu_seqlens=None, float eps=64e-5) -> (Tensor, Tensor)")
      .host<Host::Public::mix>()
      .differentiable<PublicKernels<with_autograd>::mix>()
      .autocast_kernel<PublicKernels<with_autocast>::mix>();
  register_internal_op<Host::forward>(
      library,
      "_rwkv7_forward(Tensor[] inputs, Tensor? state, Tensor? cu_seqlens, float eps) -> (Tensor, Tensor, Tensor)");
  register_internal_op<Host::backward>(library,
                                       "_rwkv7_backward(Tensor dy, Tensor? dstate, Tensor saved, Tensor[] inputs, "
                                       "Tensor? state, Tensor? cu_seqlens, float eps, int[] wanted) -> Tensor[]");
}

}  // namespace rwkv7

TensorPair wkv7(const at::Tensor& r, const at::Tensor& w, const at::Tensor& k, const at::Tensor& v, const at::Tensor& a,
                const at::Tensor& b, const OptionalTensor& state, const OptionalTensor& cu_seqlens) {
  static const auto op = find_op<decltype(wkv7)>("fusekit::wkv7");
  return op.call(r, w, k, v, a, b, state, cu_seqlens);
}

TensorPair rwkv7_mix(const at::Tensor& r, const at::Tensor& w, const at::Tensor& k, const at::Tensor& v,
                     const at::Tensor& a, const at::Tensor& g, const at::Tensor& k_k, const at::Tensor& k_a,
                     const at::Tensor& r_k, const at::Tensor& norm_weight, const at::Tensor& norm_bias,
                     const OptionalTensor& state, const OptionalTensor& cu_seqlens, double eps) {
  static const auto op = find_op<decltype(rwkv7_mix)>("fusekit::rwkv7_mix");
  return op.call(r, w, k, v, a, g, k_k, k_a, r_k, norm_weight, norm_bias, state, cu_seqlens, eps);
}

}  // namespace fusekit
