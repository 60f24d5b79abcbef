// matmul: the product op (gemm/gemm_op.h) under its public name, with autocast.
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "gemm/gemm_op.h"

namespace fusekit {
namespace {

at::Tensor forward(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                   std::string_view activation) {
  check_gemm(Checks("matmul"), a, b, addend, activation);
  return gemm_op(a, b, addend, activation);
}

}  // namespace

at::Tensor matmul(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, Activation activation) {
  static const auto op = find_op<decltype(forward)>("fusekit::matmul");
  return op.call(a, b, addend, to_string(activation));
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<forward>(library, "matmul(Tensor a, Tensor b, Tensor? addend=None, str activation=\"none\") -> Tensor")
      .composite()
      .autocast<autocast::Lower>();
}

}  // namespace fusekit
