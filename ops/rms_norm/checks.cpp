#include "rms_norm/checks.h"

#include "common/checks.h"
#include "common/overlap.h"

namespace fusekit {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

void check_inputs(const Checks& checks, const at::Tensor& x, const OptionalTensor& weight, double eps) {
  checks.floating({"x", x});
  checks.min_rank({"x", x}, 1);
  checks.that(eps >= 0, "eps must be at least 0, got ", eps);
  if (!weight.has_value() || !weight->defined()) return;
  checks.same_device({"weight", *weight}, {"x", x});
  checks.that(weight->scalar_type() == x.scalar_type() || weight->scalar_type() == at::kFloat,
              "weight must have the dtype of x, ", dtype_name(x.scalar_type()), ", or fp32, got ",
              dtype_name(weight->scalar_type()));
  checks.shape({"weight", *weight}, {x.sym_size(-1)});
}

/// `written` must have an address of its own for each element, apart from those of the weight.
void check_writable(const Checks& checks, Argument written, const OptionalTensor& weight) {
  checks.that(!overlaps_itself(written.tensor), written.name,
              " must not overlap itself in memory, as it is written to; got shape ", written.tensor.sizes(),
              " with strides ", written.tensor.strides());
  checks.that(!weight.has_value() || !weight->defined() || overlap(written.tensor, *weight) == Overlap::None,
              written.name, " must not overlap weight in memory, but does");
}

}  // namespace

void check_rms_norm(const at::Tensor& x, const OptionalTensor& weight, double eps) {
  check_inputs(Checks("rms_norm"), x, weight, eps);
}

void check_rms_norm_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps) {
  constexpr Checks kChecks("rms_norm_out");
  check_inputs(kChecks, x, weight, eps);
  kChecks.alike({"out", out}, {"x", x});
  if (x.is_meta()) return;
  check_writable(kChecks, {"out", out}, weight);
  kChecks.that(overlap(out, x) != Overlap::Partial, "out must be x itself or apart from it, got a partial overlap");
}

void check_add_rms_norm(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps) {
  constexpr Checks kChecks("add_rms_norm");
  check_inputs(kChecks, x, weight, eps);
  kChecks.alike({"residual", residual}, {"x", x});
}

void check_add_rms_norm_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                 double eps) {
  constexpr Checks kChecks("add_rms_norm_");
  check_inputs(kChecks, x, weight, eps);
  kChecks.alike({"residual", residual}, {"x", x});
  if (x.is_meta()) return;
  check_writable(kChecks, {"x", x}, weight);
  check_writable(kChecks, {"residual", residual}, weight);
  kChecks.that(overlap(x, residual) == Overlap::None, "x must not overlap residual in memory, but does");
}

void check_rms_norm_backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x,
                             const at::Tensor& scales, const OptionalTensor& weight, bool wants_dweight) {
  constexpr Checks kChecks("_rms_norm_backward");
  check_inputs(kChecks, x, weight, /*eps=*/0);
  kChecks.alike({"dy", dy}, {"x", x});
  kChecks.same_device({"scales", scales}, {"x", x});
  kChecks.shape({"scales", scales}, x.sym_sizes().slice(0, x.dim() - 1));
  if (dsum.has_value() && dsum->defined()) kChecks.alike({"dsum", *dsum}, {"x", x});
  kChecks.that(!wants_dweight || (weight.has_value() && weight->defined()), "weight must be given for its gradient");
}

}  // namespace fusekit
