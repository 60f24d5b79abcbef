#include "fusekit/ops.h"
#include "workloads/common/norm.h"
#include "workloads/common/precision.h"

namespace fusekit::app {
namespace {

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const Norm norm(item);
  const auto fused = [norm](const Tensors& in) -> Tensors {
    if (!norm.in_place) return {rms_norm(in[0], in[1], norm.eps, norm.weight_offset)};
    rms_norm_out(in[0], in[0], in[1], norm.eps, norm.weight_offset);
    return {in[0]};
  };
  // ATen has no in-place norm. The baselines return new tensors, rather than pay for a copy.
  const auto plain = [norm](const Tensors& in) -> Tensors {
    return {norm.formula(widened(in[0]), in[1]).to(in[0].scalar_type())};
  };
  const auto aten = [norm](const Tensors& in) -> Tensors { return {norm.aten(in[0], in[1])}; };

  return {
      .inputs = {norm.matrix.as("x", 1), norm.weight},
      .outputs = {norm.matrix.as("the norm")},
      .providers = {{"fused", fused}, {"torch", plain, "composite"}, {"aten", aten, "at::rms_norm"}},
      .reference = plain,
      .longest_sum = norm.longest_sum,
      .in_place = norm.in_place,
      .backward_bytes = 3 * norm.matrix.bytes() + 2 * norm.weight.bytes(),  // reads x and the gradient; writes dx
  };
}

const RegisterWorkload kRegistered({norm_spec("rms_norm"), describe});

}  // namespace
}  // namespace fusekit::app
