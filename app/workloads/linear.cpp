#include <ATen/ops/linear.h>

#include "fusekit/ops.h"
#include "workloads/common/product.h"

namespace fusekit::app {
namespace {

std::optional<at::Tensor> bias_of(const Tensors& in) { return in.size() > 2 ? std::optional(in[2]) : std::nullopt; }

Problem describe(const config::Case& item, c10::Device device) {
  const results::Params& params = item.params;
  const Shape x = {params.integer("batch"), params.integer("seq_len"), params.integer("in_features")};
  return product_problem(linear_product(x, params.integer("out_features"), params.flag("bias"), parse_dtype(item.dtype),
                                        params.contains("residual") && params.flag("residual")),
                         item, device);
}

config::OpSpec linear_spec() {
  config::OpSpec spec = product_spec("linear", {"batch", "seq_len", "in_features", "out_features"}, "bias");
  spec.options.push_back({.name = "residual", .type = config::OptionType::Bool, .omitted_at_default = true});
  return spec;
}

const RegisterWorkload kRegistered({linear_spec(), describe});

}  // namespace

Product linear_product(const Shape& x, std::int64_t out_features, bool has_bias, at::ScalarType dtype,
                       bool has_residual) {
  Product product{
      .a = {.shape = x, .dtype = dtype, .slice_dim = longest_dim_besides(x, std::ssize(x) - 1), .name = "x"},
      .b = {.shape = {out_features, x.back()}, .dtype = dtype, .name = "weight"},
      .b_transposed = true,
      .has_residual = has_residual,
      .preactivation = [](const Tensors& in) { return at::linear(in[0], in[1], bias_of(in)); },
      .fused =
          [=](const Tensors& in, Activation f) {
            return fusekit::linear(in[0], in[1], has_bias ? std::optional(in[2]) : std::nullopt, f,
                                   has_residual ? std::optional(in.back()) : std::nullopt);
          },
  };
  // The statistical bound measures an element's error against its tensor's root mean square. Under a squared
  // activation, a bias as wide as the product would make some rows of the weight's gradient four times that size.
  if (has_bias) product.addend = Operand{.shape = {out_features}, .dtype = dtype, .deviation = 0.25, .name = "bias"};
  return product;
}

}  // namespace fusekit::app
