// linear: the GEMM op (gemm/gemm_op.h) on x's rows and a transposed view of the weight.
#include "activation/activation.h"
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "gemm/gemm_op.h"

namespace fusekit {
namespace {

c10::SymDimVector output_shape(const at::Tensor& x, const at::Tensor& weight) {
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape.back() = weight.sym_size(0);
  return shape;
}

Activation check_linear(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                        std::string_view activation, const OptionalTensor& residual) {
  constexpr Checks kChecks("linear");
  kChecks.floating({"x", x});
  kChecks.min_rank({"x", x}, 1);
  kChecks.projection({"weight", weight}, {"bias", bias.value_or(at::Tensor())}, {"x", x});
  if (given(residual)) {
    kChecks.residual_stream({"residual", residual.value()}, {"x", x});
    kChecks.shape({"residual", residual.value()}, output_shape(x, weight));
  }
  return check_activation(kChecks, activation);
}

at::Tensor forward(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                   std::string_view activation, const OptionalTensor& residual) {
  const bool activates = check_linear(x, weight, bias, activation, residual) != Activation::None;
  const bool fuses_residual = given(residual) && !activates && residual->scalar_type() == x.scalar_type();
  const OptionalTensor fused = fuses_residual ? OptionalTensor(as_matrix_of_rows(*residual)) : std::nullopt;
  at::Tensor y = gemm_op(as_matrix_of_rows(x), weight.t(), bias, activation, fused);
  if (x.dim() != 2) y = y.view_symint(output_shape(x, weight));
  return given(residual) && !fuses_residual ? y.add(*residual).contiguous() : y;
}

/// The operands go to the lower precision. A residual stream is never narrowed: in another dtype, it goes to fp32.
at::Tensor forward_autocast(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                            std::string_view activation, const OptionalTensor& residual) {
  const BelowAutocast guard;
  const autocast::Lower lower;
  const at::Tensor lowered = autocast::apply(lower, x);
  return forward(lowered, autocast::apply(lower, weight), autocast::apply(lower, bias), activation,
                 autocast::apply(autocast::KeepFirst(lowered), residual));
}

}  // namespace

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias, Activation activation,
                  const OptionalTensor& residual) {
  static const auto op = find_op<decltype(forward)>("fusekit::linear");
  return op.call(x, weight, bias, to_string(activation), residual);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<forward>(library,
                       "linear(Tensor x, Tensor weight, Tensor? bias=None, str activation=\"none\", *, "
                       "Tensor? residual=None) -> Tensor")
      .composite()
      .autocast_kernel<forward_autocast>();
}

}  // namespace fusekit
