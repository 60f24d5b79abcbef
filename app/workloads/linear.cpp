#include <ATen/ops/linear.h>

#include "fusekit/ops.h"
#include "workloads/common/product.h"

namespace fusekit::app {
namespace {

std::optional<at::Tensor> bias_of(const Tensors& in) { return in.size() > 2 ? std::optional(in[2]) : std::nullopt; }

Problem describe(const config::Case& item, c10::Device device) {
  const std::int64_t batch = item.params.integer("batch");
  const std::int64_t seq_len = item.params.integer("seq_len");
  const std::int64_t k = item.params.integer("in_features");
  const std::int64_t n = item.params.integer("out_features");
  const at::ScalarType dtype = parse_dtype(item.dtype);

  Product product{
      .a = {.shape = {batch, seq_len, k}, .dtype = dtype, .slice_dim = batch > seq_len ? 0 : 1, .name = "x"},
      .b = {.shape = {n, k}, .dtype = dtype, .name = "weight"},
      .b_transposed = true,
      .preactivation = [](const Tensors& in) { return at::linear(in[0], in[1], bias_of(in)); },
      .fused = [](const Tensors& in, Activation f) { return fusekit::linear(in[0], in[1], bias_of(in), f); },
  };
  // The check measures an element's error against its tensor's root mean square. Under a squared activation, a bias
  // as wide as the product would make some rows of the weight's gradient four times that.
  if (item.params.flag("bias"))
    product.addend = Operand{.shape = {n}, .dtype = dtype, .deviation = 0.25, .name = "bias"};
  return product_problem(item, device, std::move(product));
}

const RegisterWorkload kRegistered({product_spec("linear", {"batch", "seq_len", "in_features", "out_features"}, "bias"),
                                    describe});

}  // namespace
}  // namespace fusekit::app
