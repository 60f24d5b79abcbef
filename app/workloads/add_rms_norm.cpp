#include <ATen/TensorOperators.h>

#include "fusekit/ops.h"
#include "workloads/common/norm.h"
#include "workloads/common/precision.h"

namespace fusekit::app {
namespace {

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const Norm norm(item);
  const auto fused = [norm](const Tensors& in) -> Tensors {
    if (norm.in_place) {
      add_rms_norm_(in[0], in[1], in[2], norm.eps, norm.weight_offset);
      return {in[0], in[1]};
    }
    const auto [normed, sum] = add_rms_norm(in[0], in[1], in[2], norm.eps, norm.weight_offset);
    return {normed, sum};
  };
  const auto plain = [norm](const Tensors& in) -> Tensors {
    const at::Tensor sum = widened(in[0]) + in[1];
    return {norm.formula(sum, in[2]).to(in[0].scalar_type()), sum.to(in[0].scalar_type())};
  };
  const auto aten = [norm](const Tensors& in) -> Tensors {
    const at::Tensor sum = in[0] + in[1];
    return {norm.aten(sum, in[2]), sum};
  };

  return {
      .inputs = {norm.matrix.as("x", 1), norm.matrix.as("residual", 1), norm.weight},
      .outputs = {norm.matrix.as("the norm"), norm.matrix.as("the sum")},
      .providers = {{"fused", fused}, {"torch", plain, "composite"}, {"aten", aten, "add + at::rms_norm"}},
      .reference = plain,
      .longest_sum = norm.longest_sum,
      .in_place = norm.in_place,
      // Reads the sum and both gradients. One tensor serves as the gradient of x and of residual.
      .backward_bytes = 4 * norm.matrix.bytes() + 2 * norm.weight.bytes(),
  };
}

const RegisterWorkload kRegistered({norm_spec("add_rms_norm"), describe});

}  // namespace
}  // namespace fusekit::app
