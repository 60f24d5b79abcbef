// k_update: schema, checks, autograd, autocast, and the Meta and CPU kernels.
#include "k_update/k_update.h"

#include <algorithm>

#include "common/checks.h"
#include "common/record_path.h"
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "k_update/formula.h"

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

at::Tensor forward_host(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  if (k.is_meta()) return contiguous_empty_like(k);

  record_path("cpu");
  return rounded_like(k, formula::k_update(widened(k), widened(a), widened(ka)));
}

at::Tensor forward_plain(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  check_k_update(k, a, ka);
  return narrowed_like(k, formula::k_update(widened(k), widened(a), widened(ka)));
}

TensorTriple backward_host(const at::Tensor& grad, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka,
                           std::array<bool, 3> wanted) {
  check_k_update_backward(grad, k, a, ka);
  const at::Tensor dk = wanted[0] ? contiguous_empty_like(k) : at::Tensor();
  const at::Tensor da = wanted[1] ? contiguous_empty_like(a) : at::Tensor();
  const at::Tensor dka = wanted[2] ? contiguous_empty_like(ka) : at::Tensor();
  if (k.is_meta()) return {dk, da, dka};

  record_path("cpu");
  const at::Tensor dfactor = widened(grad).mul(widened(k));
  if (dk.defined()) dk.copy_(formula::k_update(widened(grad), widened(a), widened(ka)));  // the op is linear in k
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
    static const auto op = find_op<decltype(backward_host)>("fusekit::_k_update_backward");
    const variable_list saved = context->get_saved_variables();
    if (backward_needs_formula(grads)) {
      const Formula plain = [](const variable_list& in) -> variable_list {
        return {forward_plain(in[0], in[1], in[2])};
      };
      return gradients_through(plain, saved, grads);
    }
    auto [dk, da, dka] =
        op.call(grads[0], saved[0], saved[1], saved[2],
                {context->needs_input_grad(0), context->needs_input_grad(1), context->needs_input_grad(2)});
    return {dk, da, dka};
  }
};

}  // namespace

at::Tensor k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka) {
  static const auto op = find_op<decltype(k_update)>("fusekit::k_update");
  return op.call(k, a, ka);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<k_update>(library, "k_update(Tensor k, Tensor a, Tensor ka) -> Tensor")
      .host<forward_host>()
      .autograd<KUpdate, forward_plain>()
      .autocast<autocast::Promote>();
  register_internal_op<backward_host>(
      library,
      "_k_update_backward(Tensor grad, Tensor k, Tensor a, Tensor ka, bool[3] wanted) -> (Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
