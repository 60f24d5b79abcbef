#include "rms_norm/checks.h"

#include "common/checks.h"
#include "common/overlap.h"
#include "common/tensors.h"

namespace fusekit {
namespace {

void check_parameter(const Checks& checks, const char* name, const OptionalTensor& parameter, const at::Tensor& x) {
  if (!given(parameter)) return;
  const Argument argument{name, *parameter};
  checks.same_device(argument, {"x", x});
  x.element_size() == 2 ? checks.same_dtype_or_fp32(argument, {"x", x}) : checks.floating(argument);
  checks.shape(argument, {x.sym_size(-1)});
}

void check_inputs(const Checks& checks, const at::Tensor& x, const OptionalTensor& weight, double eps) {
  checks.floating({"x", x});
  checks.min_rank({"x", x}, 1);
  checks.that(eps >= 0, "eps must be at least 0, got ", eps);
  check_parameter(checks, "weight", weight, x);
}

void check_stream(const Checks& checks, Argument stream, Argument x) {
  checks.residual_stream(stream, x);
  checks.shape(stream, x.tensor.sym_sizes());
}

void check_writable(const Checks& checks, Argument written, const OptionalTensor& weight) {
  checks.writable(written);
  checks.that(!weight.has_value() || !weight->defined() || overlap(written.tensor, *weight) == Overlap::None,
              written.name, " must not overlap weight in memory, but does");
}

}  // namespace

void check_norm(const at::Tensor& x, const NormParameters& parameters, double eps) {
  const Checks checks(parameters.centered ? "layer_norm" : "rms_norm");
  check_inputs(checks, x, parameters.weight, eps);
  check_parameter(checks, "bias", parameters.bias, x);
}

void check_add_norm(const at::Tensor& x, const at::Tensor& residual, const NormParameters& parameters, double eps) {
  const Checks checks(parameters.centered ? "add_layer_norm" : "add_rms_norm");
  check_inputs(checks, x, parameters.weight, eps);
  check_parameter(checks, "bias", parameters.bias, x);
  check_stream(checks, {"residual", residual}, {"x", x});
}

void check_rms_norm_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps) {
  constexpr Checks kChecks("rms_norm_out");
  check_inputs(kChecks, x, weight, eps);
  kChecks.alike({"out", out}, {"x", x});
  if (x.is_meta()) return;
  check_writable(kChecks, {"out", out}, weight);
  kChecks.that(overlap(out, x) != Overlap::Partial, "out must be x itself or apart from it, got a partial overlap");
}

void check_add_rms_norm_in_place(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                 double eps) {
  constexpr Checks kChecks("add_rms_norm_");
  check_inputs(kChecks, x, weight, eps);
  check_stream(kChecks, {"residual", residual}, {"x", x});
  if (x.is_meta()) return;
  check_writable(kChecks, {"x", x}, weight);
  check_writable(kChecks, {"residual", residual}, weight);
  kChecks.that(overlap(x, residual) == Overlap::None, "x must not overlap residual in memory, but does");
}

void check_norm_backward(const at::Tensor& dy, const OptionalTensor& dsum, const at::Tensor& x,
                         const at::Tensor& statistics, const NormParameters& parameters, std::array<bool, 4> wanted) {
  constexpr Checks kChecks("_norm_backward");
  kChecks.floating({"dy", dy});
  check_inputs(kChecks, dy, parameters.weight, /*eps=*/0);
  check_parameter(kChecks, "bias", parameters.bias, dy);
  check_stream(kChecks, {"x", x}, {"dy", dy});
  kChecks.same_device({"statistics", statistics}, {"x", x});
  kChecks.shape({"statistics", statistics}, statistics_sizes(x.sym_sizes(), parameters.centered));
  if (given(dsum)) kChecks.alike({"dsum", *dsum}, {"x", x});
  kChecks.that(!wanted[1] || x.scalar_type() != dy.scalar_type(), "a residual of dy's dtype must share dx");
  kChecks.that(!wanted[2] || given(parameters.weight), "weight must be given for its gradient");
  kChecks.that(!wanted[3] || (given(parameters.bias) && parameters.centered),
               "a layer norm's bias must be given for its gradient");
}

}  // namespace fusekit
