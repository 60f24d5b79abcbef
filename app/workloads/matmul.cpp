#include "fusekit/ops.h"
#include "workloads/common/product.h"

namespace fusekit::app {
namespace {

at::Tensor with_addmm(const Tensors& in) { return in.size() > 2 ? in[2].addmm(in[0], in[1]) : in[0].mm(in[1]); }

/// Faster than addmm, which copies a whole addend into the output first.
at::Tensor with_add(const Tensors& in) { return in.size() > 2 ? in[0].mm(in[1]).add(in[2]) : in[0].mm(in[1]); }

at::Tensor fused(const Tensors& in, Activation activation) {
  return fusekit::matmul(in[0], in[1], in.size() > 2 ? std::optional(in[2]) : std::nullopt, activation);
}

Problem describe(const config::Case& item, c10::Device device) {
  const std::int64_t m = item.params.integer("m");
  const std::int64_t n = item.params.integer("n");
  const auto addend = item.params.flag("addend") ? std::optional(Shape{m, n}) : std::nullopt;
  return product_problem(matmul_product(m, item.params.integer("k"), n, addend, parse_dtype(item.dtype)), item, device);
}

const RegisterWorkload kRegistered({product_spec("matmul", {"m", "k", "n"}, "addend"), describe});

}  // namespace

Product matmul_product(std::int64_t m, std::int64_t k, std::int64_t n, const std::optional<Shape>& addend,
                       at::ScalarType dtype) {
  Product product{
      .a = {.shape = {m, k}, .dtype = dtype, .slice_dim = 0, .name = "a"},
      .b = {.shape = {k, n}, .dtype = dtype, .name = "b"},
      .preactivation = with_addmm,
      .faster_preactivation = with_add,
      .fused = fused,
  };
  if (addend) {
    product.addend = Operand{.shape = *addend, .dtype = dtype, .name = "addend"};
    if (addend->size() == 2 && addend->front() == m) product.addend->slice_dim = 0;
  }
  return product;
}

}  // namespace fusekit::app
