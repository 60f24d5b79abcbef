#include <ATen/TensorOperators.h>

#include <cmath>

#include "fusekit/ops.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

Tensors plain(const Tensors& in) { return {in[0].addcmul(in[0] * (in[1] - 1), in[2])}; }

Tensors fused(const Tensors& in) { return {k_update(in[0], in[1], in[2])}; }

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const std::int64_t batch = item.params.integer("batch");
  const std::int64_t seq_len = item.params.integer("seq_len");
  const std::int64_t dim = item.params.integer("dim");
  const at::ScalarType dtype = parse_dtype(item.dtype);

  const Operand tokens{.shape = {batch, seq_len, dim}, .dtype = dtype, .slice_dim = batch > seq_len ? 0 : 1};
  const Operand ka{.shape = {1, 1, dim}, .dtype = dtype};
  const double positions = static_cast<double>(batch) * static_cast<double>(seq_len);
  return {
      .inputs = {tokens.as("k", 1), tokens.as("a", 1), ka.as("ka", std::sqrt(positions))},
      .outputs = {tokens.as("the output", 1)},
      .providers = {{"fused", fused}, {"torch", plain, "addcmul"}},
      .reference = plain,
      .longest_sum = positions,
      .backward_bytes = 5 * tokens.bytes() + 2 * ka.bytes(),  // reads k, a and the gradient; writes dk and da
  };
}

const RegisterWorkload kRegistered({{.name = "k_update", .axes = {"batch", "seq_len", "dim"}}, describe});

}  // namespace
}  // namespace fusekit::app
