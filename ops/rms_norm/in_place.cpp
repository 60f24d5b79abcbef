// LibTorch's rules for the two norms that write in place: no gradients, version counters, and lazily negated views.
#include "common/checks.h"
#include "common/dispatch.h"
#include "fusekit/ops.h"

namespace fusekit {
namespace {

void refuse_gradients(const char* op, std::initializer_list<Argument> arguments) {
  for (const Argument& argument : arguments) {
    Checks(op).that(!needs_gradient(argument.tensor), argument.name,
                    " must not need a gradient, as the op writes in place; got one that requires grad");
  }
}

void rms_norm_out_autograd(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps,
                           double offset) {
  refuse_gradients("rms_norm_out", {{"out", out}, {"x", x}, {"weight", weight.value_or(at::Tensor())}});
  const at::AutoDispatchBelowAutograd guard;
  rms_norm_out(out, x, weight, eps, offset);
}

void add_rms_norm_autograd(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                           double offset) {
  refuse_gradients("add_rms_norm_", {{"x", x}, {"residual", residual}, {"weight", weight.value_or(at::Tensor())}});
  const at::AutoDispatchBelowAutograd guard;
  add_rms_norm_(x, residual, weight, eps, offset);
}

// A new version number lets autograd notice that a saved tensor has been overwritten. A refused call leaves the
// version alone.

void rms_norm_out_versioned(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps,
                            double offset) {
  const BelowAutograd guard;
  rms_norm_out(out, x, weight, eps, offset);
  torch::autograd::impl::bump_version(out);
}

void add_rms_norm_versioned(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                            double offset) {
  const BelowAutograd guard;
  add_rms_norm_(x, residual, weight, eps, offset);
  torch::autograd::impl::bump_version(x);
  torch::autograd::impl::bump_version(residual);
}

// ATen's own handling of negated views corrupts memory when an op writes a tensor and returns nothing.

at::Tensor resolved(const at::Tensor& tensor) { return tensor.defined() ? tensor.resolve_neg() : tensor; }

void write_back(const at::Tensor& view, const at::Tensor& written) {
  if (view.is_neg()) view.copy_(written);
}

void rms_norm_out_negated(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps,
                          double offset) {
  const at::Tensor plain_out = resolved(out);
  rms_norm_out(plain_out, resolved(x), resolved(weight.value_or(at::Tensor())), eps, offset);
  write_back(out, plain_out);
}

void add_rms_norm_negated(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                          double offset) {
  const at::Tensor plain_x = resolved(x);
  const at::Tensor plain_residual = resolved(residual);
  add_rms_norm_(plain_x, plain_residual, resolved(weight.value_or(at::Tensor())), eps, offset);
  write_back(x, plain_x);
  write_back(residual, plain_residual);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  using c10::DispatchKey;
  library.impl("rms_norm_out", DispatchKey::Autograd, TORCH_FN(rms_norm_out_autograd));
  library.impl("add_rms_norm_", DispatchKey::Autograd, TORCH_FN(add_rms_norm_autograd));
  library.impl("rms_norm_out", DispatchKey::ADInplaceOrView, TORCH_FN(rms_norm_out_versioned));
  library.impl("add_rms_norm_", DispatchKey::ADInplaceOrView, TORCH_FN(add_rms_norm_versioned));
  library.impl("rms_norm_out", DispatchKey::Negative, TORCH_FN(rms_norm_out_negated));
  library.impl("add_rms_norm_", DispatchKey::Negative, TORCH_FN(add_rms_norm_negated));
}

}  // namespace fusekit
