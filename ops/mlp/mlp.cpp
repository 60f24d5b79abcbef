// mlp: schema, checks and autocast, around the block on matrices (block.h).
#include "activation/activation.h"
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "mlp/block.h"

namespace fusekit {
namespace {

c10::SymDimVector block_output_shape(const at::Tensor& x, const at::Tensor& down_weight) {
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape.back() = down_weight.sym_size(0);
  return shape;
}

Activation check_mlp(const at::Tensor& x, const MlpParameters& p, std::string_view activation) {
  constexpr Checks kChecks("mlp");
  kChecks.floating({"x", x});
  kChecks.min_rank({"x", x}, 1);
  kChecks.projection({"up_weight", p.up_weight}, {"up_bias", p.up_bias}, {"x", x});
  kChecks.that(p.gate_weight.defined() || !p.gate_bias.defined(), "gate_bias needs a gate_weight");
  if (p.gate_weight.defined()) {
    kChecks.alike({"gate_weight", p.gate_weight}, {"up_weight", p.up_weight});
    kChecks.projection({"gate_weight", p.gate_weight}, {"gate_bias", p.gate_bias}, {"x", x});
  }
  kChecks.same_device({"down_weight", p.down_weight}, {"x", x});
  kChecks.same_dtype({"down_weight", p.down_weight}, {"x", x});
  kChecks.rank({"down_weight", p.down_weight}, 2);
  kChecks.that(p.down_weight.sym_size(1) == p.up_weight.sym_size(0),
               "down_weight's last dimension must be up_weight's first, ", p.up_weight.sym_size(0), ", got shape ",
               p.down_weight.sym_sizes());
  if (p.down_bias.defined()) {
    kChecks.same_device({"down_bias", p.down_bias}, {"x", x});
    kChecks.same_dtype({"down_bias", p.down_bias}, {"x", x});
    kChecks.shape({"down_bias", p.down_bias}, {p.down_weight.sym_size(0)});
  }
  if (p.residual.defined()) {
    kChecks.residual_stream({"residual", p.residual}, {"x", x});
    kChecks.shape({"residual", p.residual}, block_output_shape(x, p.down_weight));
  }
  return check_activation(kChecks, activation);
}

at::Tensor mlp_of_any_rank(const at::Tensor& x, const at::Tensor& up_weight, const at::Tensor& down_weight,
                           std::string_view name, const OptionalTensor& gate_weight, const OptionalTensor& up_bias,
                           const OptionalTensor& gate_bias, const OptionalTensor& down_bias,
                           const OptionalTensor& residual, bool recompute) {
  const auto tensor = [](const OptionalTensor& optional) { return optional.value_or(at::Tensor()); };
  MlpParameters p{up_weight,         down_weight,       tensor(gate_weight), tensor(up_bias),
                  tensor(gate_bias), tensor(down_bias), tensor(residual)};
  const Activation activation = check_mlp(x, p, name);
  const bool fuses_residual = given(residual) && p.residual.scalar_type() == x.scalar_type();
  p.residual = fuses_residual ? as_matrix_of_rows(p.residual) : at::Tensor();
  at::Tensor y = mlp_block(as_matrix_of_rows(x), p, activation, recompute);
  if (x.dim() != 2) y = y.view_symint(block_output_shape(x, down_weight));
  return given(residual) && !fuses_residual ? y.add(tensor(residual)).contiguous() : y;
}

/// As in `linear`, a residual stream is never narrowed.
at::Tensor mlp_autocast(const at::Tensor& x, const at::Tensor& up_weight, const at::Tensor& down_weight,
                        std::string_view activation, const OptionalTensor& gate_weight, const OptionalTensor& up_bias,
                        const OptionalTensor& gate_bias, const OptionalTensor& down_bias,
                        const OptionalTensor& residual, bool recompute) {
  const BelowAutocast guard;
  const auto lower = [](const auto& tensor) { return autocast::apply(autocast::Lower(), tensor); };
  const at::Tensor lowered = lower(x);
  return mlp_of_any_rank(lowered, lower(up_weight), lower(down_weight), activation, lower(gate_weight), lower(up_bias),
                         lower(gate_bias), lower(down_bias), autocast::apply(autocast::KeepFirst(lowered), residual),
                         recompute);
}

}  // namespace

at::Tensor mlp(const at::Tensor& x, const at::Tensor& up_weight, const at::Tensor& down_weight, Activation activation,
               const OptionalTensor& gate_weight, const OptionalTensor& up_bias, const OptionalTensor& gate_bias,
               const OptionalTensor& down_bias, const OptionalTensor& residual, bool recompute) {
  static const auto op = find_op<decltype(mlp_of_any_rank)>("fusekit::mlp");
  return op.call(x, up_weight, down_weight, to_string(activation), gate_weight, up_bias, gate_bias, down_bias, residual,
                 recompute);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<mlp_of_any_rank>(
      library,
      "mlp(Tensor x, Tensor up_weight, Tensor down_weight, str activation, *, Tensor? gate_weight=None, "
      "Tensor? up_bias=None, Tensor? gate_bias=None, Tensor? down_bias=None, Tensor? residual=None, "
      "bool recompute=False) -> Tensor")
      .composite()
      .autocast_kernel<mlp_autocast>();
}

}  // namespace fusekit
