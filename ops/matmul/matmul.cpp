// matmul: the product op (gemm/product.h) under its public name, with autocast.
#include "common/dispatch.h"
#include "fusekit/ops.h"
#include "gemm/product.h"

namespace fusekit {
namespace {

at::Tensor forward(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                   std::string_view activation) {
  check_product(Checks("matmul"), a, b, addend, activation);
  return product(a, b, addend, activation);
}

at::Tensor forward_autocast(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                            std::string_view activation) {
  const BelowAutocast guard;
  return forward(autocast_operand(a), autocast_operand(b), autocast_operand(addend), activation);
}

}  // namespace

at::Tensor matmul(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, Activation activation) {
  static const auto op = find_op<decltype(forward)>("fusekit::matmul");
  return op.call(a, b, addend, to_string(activation));
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  library.def("matmul(Tensor a, Tensor b, Tensor? addend=None, str activation=\"none\") -> Tensor",
              {at::Tag::pt2_compliant_tag});
  library.impl("matmul", c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(forward));
  library.impl("matmul", c10::DispatchKey::AutocastCPU, TORCH_FN(forward_autocast));
  library.impl("matmul", c10::DispatchKey::AutocastCUDA, TORCH_FN(forward_autocast));
}

}  // namespace fusekit
