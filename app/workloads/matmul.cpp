#include "fusekit/ops.h"
#include "workloads/common/product.h"

namespace fusekit::app {
namespace {

/// Not addmm, which copies a whole addend into the output first.
at::Tensor plain(const Tensors& in) { return in.size() > 2 ? in[0].mm(in[1]).add(in[2]) : in[0].mm(in[1]); }

at::Tensor fused(const Tensors& in, Activation activation) {
  return fusekit::matmul(in[0], in[1], in.size() > 2 ? std::optional(in[2]) : std::nullopt, activation);
}

Problem describe(const config::Case& item, c10::Device device) {
  const std::int64_t m = item.params.integer("m");
  const std::int64_t k = item.params.integer("k");
  const std::int64_t n = item.params.integer("n");
  const at::ScalarType dtype = parse_dtype(item.dtype);

  Product product{
      .a = {.shape = {m, k}, .dtype = dtype, .slice_dim = 0, .name = "a"},
      .b = {.shape = {k, n}, .dtype = dtype, .name = "b"},
      .preactivation = plain,
      .fused = fused,
  };
  if (item.params.flag("addend")) {
    product.addend = Operand{.shape = {m, n}, .dtype = dtype, .slice_dim = 0, .name = "addend"};
  }
  return product_problem(item, device, std::move(product));
}

const RegisterWorkload kRegistered({product_spec("matmul", {"m", "k", "n"}, "addend"), describe});

}  // namespace
}  // namespace fusekit::app
