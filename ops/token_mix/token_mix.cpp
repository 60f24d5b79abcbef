// token_mix: the schema, the C++ entry point, autograd and autocast.
#include "token_mix/token_mix.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "common/cu_seqlens.h"
#include "common/register_op.h"
#include "fusekit/rwkv7.h"

namespace fusekit {
namespace shift {
namespace {

bool requires_grad(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// The op in differentiable ATen calls.
variable_list plain_mix(const at::Tensor& tokens, at::TensorList mixes, const OptionalTensor& previous,
                        const OptionalTensor& cu_seqlens) {
  check(tokens, mixes, previous, cu_seqlens);
  const BelowAutocast guard;
  const at::Tensor x = widened(tokens);
  const std::vector<int64_t> offsets = read_offsets(Checks("token_mix"), cu_seqlens.value_or(at::Tensor()), x.size(1));
  const auto zeros = [&](int64_t length) { return at::zeros({x.size(0), length, x.size(2)}, x.options()); };
  const auto with_uncovered = [&](variable_list parts) {
    parts.insert(parts.begin(), zeros(offsets.front()));
    parts.push_back(zeros(x.size(1) - offsets.back()));
    return at::cat(parts, 1);
  };
  variable_list shifted;
  for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
    if (offsets[i] == offsets[i + 1]) continue;
    shifted.push_back(given(previous) ? widened(*previous).narrow(0, i, x.size(0)).unsqueeze(1) : zeros(1));
    shifted.push_back(x.slice(1, offsets[i], offsets[i + 1] - 1));
  }
  const at::Tensor covered = with_uncovered({x.slice(1, offsets.front(), offsets.back())});
  const at::Tensor step = with_uncovered(shifted).sub(covered);
  variable_list outputs;
  for (const at::Tensor& mix : mixes) outputs.push_back(narrowed_like(tokens, covered.add(step.mul(mix))));
  return outputs;
}

/// Autograd numbers the inputs x, then each mix, then previous.
struct TokenMix : torch::autograd::Function<TokenMix> {
  enum Saved : std::uint8_t { kX, kPrevious, kCuSeqlens, kFirstMix };

  static variable_list forward(AutogradContext* context, const at::Tensor& x, at::TensorList mixes,
                               const OptionalTensor& previous, const OptionalTensor& cu_seqlens) {
    const BelowAutograd guard;
    variable_list outputs = token_mix(x, mixes, previous, cu_seqlens);
    const at::Tensor before = previous.value_or(at::Tensor());
    variable_list constants;
    for (size_t i = 0; i < mixes.size(); ++i) {
      if (!requires_grad(x) && !requires_grad(before) && !requires_grad(mixes[i])) constants.push_back(outputs[i]);
    }
    context->mark_non_differentiable(constants);
    context->set_materialize_grads(false);  // an unused output must not cost a tensor of zeros
    // The op is linear in the tokens, so only a mix's gradient needs them again.
    const bool keeps_tokens = std::ranges::any_of(mixes, requires_grad);
    variable_list saved = {keeps_tokens ? x : at::Tensor(), keeps_tokens ? before : at::Tensor(),
                           cu_seqlens.value_or(at::Tensor())};
    saved.insert(saved.end(), mixes.begin(), mixes.end());
    context->save_for_backward(saved);
    context->saved_data["has_previous"] = before.defined();
    return outputs;
  }

  /// `model` has x's shape and dtype. Tokens that were not saved do not matter, so zeros stand in for them.
  static variable_list plain_backward(AutogradContext* context, const variable_list& saved, const at::Tensor& model,
                                      const variable_list& grads) {
    const auto or_zeros = [&](Saved place, at::IntArrayRef shape) {
      return saved[place].defined() ? saved[place] : at::zeros(shape, model.options()).requires_grad_();
    };
    const int64_t sequences = saved[kCuSeqlens].defined() ? saved[kCuSeqlens].numel() - 1 : model.size(0);
    const bool has_previous = context->saved_data["has_previous"].toBool();
    variable_list inputs = {or_zeros(kX, model.sizes())};
    inputs.insert(inputs.end(), saved.begin() + kFirstMix, saved.end());
    inputs.insert(inputs.end(), {has_previous ? or_zeros(kPrevious, {sequences, model.size(2)}) : at::Tensor(), {}});
    const Formula formula = [&](const variable_list& in) {
      return plain_mix(in[0], at::TensorList(in).slice(1, grads.size()), if_defined(in[1 + grads.size()]),
                       if_defined(saved[kCuSeqlens]));
    };
    return gradients_through(formula, inputs, grads);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto op = find_op<decltype(backward_host)>("fusekit::_token_mix_backward");
    const variable_list saved = context->get_saved_variables();
    const size_t previous_index = 1 + grads.size();
    variable_list gradients(previous_index + 2);
    variable_list used_grads;
    variable_list used_mixes;
    bool wants_mixes = false;
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) continue;
      used_grads.push_back(grads[i]);
      used_mixes.push_back(saved[kFirstMix + i]);
      wants_mixes |= context->needs_input_grad(1 + i);
    }
    if (used_grads.empty()) return gradients;
    if (backward_needs_formula(grads)) return plain_backward(context, saved, used_grads[0], grads);

    const bool wants_previous =
        context->saved_data["has_previous"].toBool() && context->needs_input_grad(previous_index);
    at::Tensor dmixes;
    std::tie(gradients[0], dmixes, gradients[previous_index]) =
        op.call(used_grads, used_mixes, if_defined(saved[kX]), if_defined(saved[kPrevious]),
                if_defined(saved[kCuSeqlens]), {context->needs_input_grad(0), wants_mixes, wants_previous});
    for (int64_t i = 0, row = 0; i < std::ssize(grads); row += grads[i++].defined() ? 1 : 0) {
      if (!grads[i].defined() || !context->needs_input_grad(1 + i)) continue;
      const at::Tensor& mix = saved[kFirstMix + i];
      gradients[1 + i] = dmixes.select(0, row).narrow_symint(0, 0, mix.sym_size(-1)).view_symint(mix.sym_sizes());
    }
    return gradients;
  }
};

std::vector<at::Tensor> with_autograd(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                      const OptionalTensor& cu_seqlens) {
  if (needs_formula(x, mixes, previous)) return plain_mix(x, mixes, previous, cu_seqlens);
  const auto needs = [](const at::Tensor& mix) { return needs_gradient(mix); };
  if (any_needs_gradient(x, previous) || std::ranges::any_of(mixes, needs)) {
    check(x, mixes, previous, cu_seqlens);  // autograd would refuse an undefined tensor without naming it
    return TokenMix::apply(x, mixes, previous, cu_seqlens);
  }
  const BelowAutograd guard;
  return token_mix(x, mixes, previous, cu_seqlens);
}

/// `previous` takes x's dtype. A mix of x's dtype or of fp32 stays as it is.
std::vector<at::Tensor> with_autocast(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                      const OptionalTensor& cu_seqlens) {
  const BelowAutocast guard;
  const autocast::KeepFirst keep(x);
  std::vector<at::Tensor> cast_mixes;
  for (const at::Tensor& mix : mixes) cast_mixes.push_back(keep.cast(mix));
  return token_mix(x, cast_mixes, autocast::apply(autocast::Promote(x), previous), cu_seqlens);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<token_mix>(
      library, "token_mix(Tensor x, Tensor[] mixes, *, Tensor? previous=None, Tensor? cu_seqlens=None) -> Tensor[]")
      .host<forward_host>()
      .differentiable<with_autograd>()
      .autocast_kernel<with_autocast>();
  register_internal_op<backward_host>(library,
                                      "_token_mix_backward(Tensor[] grads, Tensor[] mixes, Tensor? x, "
                                      "Tensor? previous, Tensor? cu_seqlens, bool[3] wanted) "
                                      "-> (Tensor, Tensor, Tensor)");
}

}  // namespace shift

std::vector<at::Tensor> token_mix(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                  const OptionalTensor& cu_seqlens) {
  static const auto op = find_op<decltype(token_mix)>("fusekit::token_mix");
  return op.call(x, mixes, previous, cu_seqlens);
}

}  // namespace fusekit
