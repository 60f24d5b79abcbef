// linear: the GEMM op (gemm/gemm_op.h) on x's rows and a transposed view of the weight, with autocast.
#include "activation/activation.h"
#include "common/dispatch.h"
#include "fusekit/ops.h"
#include "gemm/gemm_op.h"

namespace fusekit {
namespace {

void check_linear(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                  std::string_view activation) {
  constexpr Checks kChecks("linear");
  kChecks.floating({"x", x});
  kChecks.min_rank({"x", x}, 1);
  kChecks.same_device({"weight", weight}, {"x", x});
  kChecks.same_dtype({"weight", weight}, {"x", x});
  kChecks.rank({"weight", weight}, 2);
  kChecks.that(weight.sym_size(1) == x.sym_size(-1), "weight's last dimension must be x's, ", x.sym_size(-1),
               ", got shape ", weight.sym_sizes());
  if (given(bias)) {
    kChecks.same_device({"bias", bias.value()}, {"x", x});
    kChecks.same_dtype({"bias", bias.value()}, {"x", x});
    kChecks.shape({"bias", bias.value()}, {weight.sym_size(0)});
  }
  check_activation(kChecks, activation);
}

at::Tensor forward(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                   std::string_view activation) {
  check_linear(x, weight, bias, activation);
  if (x.dim() == 2) return gemm_op(x, weight.t(), bias, activation);

  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end() - 1);
  c10::SymInt rows = 1;
  for (const c10::SymInt& size : shape) rows *= size;
  shape.push_back(weight.sym_size(0));
  return gemm_op(x.reshape_symint({rows, x.sym_size(-1)}), weight.t(), bias, activation).view_symint(shape);
}

at::Tensor forward_autocast(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                            std::string_view activation) {
  const BelowAutocast guard;
  return forward(autocast_operand(x), autocast_operand(weight), autocast_operand(bias), activation);
}

}  // namespace

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias, Activation activation) {
  static const auto op = find_op<decltype(forward)>("fusekit::linear");
  return op.call(x, weight, bias, to_string(activation));
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  library.def("linear(Tensor x, Tensor weight, Tensor? bias=None, str activation=\"none\") -> Tensor",
              {at::Tag::pt2_compliant_tag});
  library.impl("linear", c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(forward));
  library.impl("linear", c10::DispatchKey::AutocastCPU, TORCH_FN(forward_autocast));
  library.impl("linear", c10::DispatchKey::AutocastCUDA, TORCH_FN(forward_autocast));
}

}  // namespace fusekit
