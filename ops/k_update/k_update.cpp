// k_update: schema, checks, autograd, autocast, and the Meta and CPU kernels.
#include "k_update/k_update.h"

#include <algorithm>

#include "common/checks.h"
#include "common/dispatch.h"
#include "common/record_path.h"
#include "fusekit/ops.h"

namespace fusekit {

void check_k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  constexpr Checks kChecks("k_update");
  kChecks.floating({"k", k});
  kChecks.min_rank({"k", k}, 1);
  kChecks.alike({"a", a}, {"k", k});
  kChecks.same_device({"ka", ka}, {"k", k});
  kChecks.same_dtype({"ka", ka}, {"k", k});
  c10::SymDimVector expected(std::max<int64_t>(ka.dim(), 1), 1);
  expected.back() = k.sym_size(-1);
  kChecks.shape({"ka", ka}, expected);
}

void check_k_update_backward(const at::Tensor& grad, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  Checks("_k_update_backward").alike({"grad", grad}, {"k", k});
}

namespace {

using Gradients = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

at::Tensor forward_meta(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  return contiguous_empty_like(k);
}

Gradients backward_meta(const at::Tensor& grad, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka,
                        std::array<bool, 3> wanted) {
  check_k_update_backward(grad, k, a, ka);
  return {wanted[0] ? contiguous_empty_like(k) : at::Tensor(), wanted[1] ? contiguous_empty_like(a) : at::Tensor(),
          wanted[2] ? contiguous_empty_like(ka) : at::Tensor()};
}

at::Tensor factor(const at::Tensor& a, const at::Tensor& ka) {
  return widened(a).sub(1).mul(widened(ka).flatten()).add(1);
}

at::Tensor forward_cpu(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  record_path("cpu");
  return rounded_like(k, widened(k).mul(factor(a, ka)));
}

Gradients backward_cpu(const at::Tensor& grad, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka,
                       std::array<bool, 3> wanted) {
  auto [dk, da, dka] = backward_meta(grad, k, a, ka, wanted);
  record_path("cpu");
  const at::Tensor dfactor = widened(grad).mul(widened(k));
  if (dk.defined()) dk.copy_(widened(grad).mul(factor(a, ka)));
  if (da.defined()) da.copy_(dfactor.mul(widened(ka).flatten()));
  if (dka.defined()) dka.copy_(dfactor.mul(widened(a).sub(1)).sum_to_size({k.size(-1)}));
  return {dk, da, dka};
}

struct KUpdate : torch::autograd::Function<KUpdate> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
    const BelowAutograd guard;
    context->save_for_backward({k, a, ka});
    return k_update(k, a, ka);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto op = find_op<decltype(backward_meta)>("fusekit::_k_update_backward");
    const variable_list saved = context->get_saved_variables();
    auto [dk, da, dka] =
        op.call(grads[0], saved[0], saved[1], saved[2],
                {context->needs_input_grad(0), context->needs_input_grad(1), context->needs_input_grad(2)});
    return {dk, da, dka};
  }
};

at::Tensor forward_autograd(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  if (all_floating(k, a, ka) && any_needs_gradient(k, a, ka)) return KUpdate::apply(k, a, ka);
  const BelowAutograd guard;
  return k_update(k, a, ka);
}

/// Mixed dtypes meet at the widest, as in ATen's addcmul.
at::Tensor forward_autocast(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  const BelowAutocast guard;
  if (!all_floating(k, a, ka)) return k_update(k, a, ka);
  const at::ScalarType dtype = c10::promoteTypes(k.scalar_type(), c10::promoteTypes(a.scalar_type(), ka.scalar_type()));
  return k_update(k.to(dtype), a.to(dtype), ka.to(dtype));
}

}  // namespace

at::Tensor k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  static const auto op = find_op<decltype(k_update)>("fusekit::k_update");
  return op.call(k, a, ka);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  using c10::DispatchKey;
  library.def("k_update(Tensor k, Tensor a, Tensor ka) -> Tensor", {at::Tag::pt2_compliant_tag});
  library.impl("k_update", DispatchKey::Meta, TORCH_FN(forward_meta));
  library.impl("k_update", DispatchKey::CPU, TORCH_FN(forward_cpu));
  library.impl("k_update", DispatchKey::Autograd, TORCH_FN(forward_autograd));
  library.impl("k_update", DispatchKey::AutocastCPU, TORCH_FN(forward_autocast));
  library.impl("k_update", DispatchKey::AutocastCUDA, TORCH_FN(forward_autocast));

  library.def(
      "_k_update_backward(Tensor grad, Tensor k, Tensor a, Tensor ka, bool[3] wanted) -> (Tensor, Tensor, Tensor)");
  library.impl("_k_update_backward", DispatchKey::Meta, TORCH_FN(backward_meta));
  library.impl("_k_update_backward", DispatchKey::CPU, TORCH_FN(backward_cpu));
  library.impl("_k_update_backward", DispatchKey::Autograd, no_second_derivative());
}

}  // namespace fusekit
