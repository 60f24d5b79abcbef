// The MLP's internal ops: schemas, and the Meta and CPU kernels.
#include "mlp/steps.h"

#include "activation/activation.h"
#include "common/record_path.h"
#include "common/register_op.h"
#include "gemm/gemm_op.h"

namespace fusekit {
namespace {

at::Tensor projected(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias) {
  const at::Tensor product = widened(x).mm(widened(weight).t());
  return given(bias) ? product.add(bias.value()) : product;
}

TensorTriple hidden_host(const at::Tensor& x, const at::Tensor& z_weight, const OptionalTensor& up_weight,
                         const OptionalTensor& z_bias, const OptionalTensor& up_bias, std::string_view activation,
                         std::array<bool, 2> wanted) {
  const auto allocate = [&](bool is_wanted) {
    return is_wanted ? empty_hidden(x, z_weight.sym_size(0)) : at::Tensor();
  };
  const TensorTriple results{allocate(wanted[0]), allocate(wanted[1]), allocate(wanted[1] && given(up_weight))};
  if (x.is_meta()) return results;

  record_path("cpu");
  const BelowAutocast guard;
  const auto& [h, z, up] = results;
  const at::Tensor exact_z = projected(x, z_weight, z_bias);
  const at::Tensor exact_up = given(up_weight) ? projected(x, up_weight.value(), up_bias) : at::Tensor();
  if (h.defined()) gate_with_aten(parse_activation(activation), exact_z, exact_up, h);
  if (z.defined()) z.copy_(exact_z);
  if (up.defined()) up.copy_(exact_up);
  return results;
}

TensorTriple hidden_backward_host(const at::Tensor& dy, const at::Tensor& down_weight, const at::Tensor& z,
                                  const OptionalTensor& up, std::string_view name, std::array<bool, 2> wanted,
                                  bool overwrites) {
  const GateGradients results = allocate_hidden_gradients(z, up, wanted, overwrites);
  if (!dy.is_meta()) {
    record_path("cpu");
    const BelowAutocast guard;
    const Activation activation = parse_activation(name);
    const at::Tensor other = up.value_or(at::Tensor());
    wanted[0] ? gate_backward_with_aten(activation, widened(dy).mm(widened(down_weight)), z, other, results)
              : gate_with_aten(activation, z, other, results.h);
  }
  return {results.gate, results.up, results.h};
}

at::Tensor gated_dgrad_host(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                            const at::Tensor& up_weight) {
  at::Tensor dx = at::empty_symint({dz.sym_size(0), z_weight.sym_size(1)}, dz.options());
  if (dx.is_meta()) return dx;
  record_path("cpu");
  const BelowAutocast guard;
  return dx.copy_(widened(dz).mm(widened(z_weight)).addmm_(widened(dup), widened(up_weight)));
}

}  // namespace

at::Tensor empty_hidden(const at::Tensor& like_rows, const c10::SymInt& hidden) {
  // fp32 products mostly go to cuBLAS, where a padded pitch costs a copy of each bias and can get a slower kernel.
  const int64_t multiple = like_rows.element_size() == 2 ? kTileKBytes / 2 : 1;
  return empty_padded(like_rows.sym_size(0), hidden, multiple, like_rows.options());
}

GateGradients allocate_hidden_gradients(const at::Tensor& z, const OptionalTensor& up, std::array<bool, 2> wanted,
                                        bool overwrites) {
  const auto gradient_of = [&](const at::Tensor& value) {
    if (!wanted[0] || !value.defined()) return at::Tensor();
    return overwrites ? value : empty_hidden(z, z.sym_size(1));
  };
  return {gradient_of(z), gradient_of(up.value_or(at::Tensor())),
          wanted[1] ? empty_hidden(z, z.sym_size(1)) : at::Tensor()};
}

TensorTriple linear_gradients(const at::Tensor& dy, const at::Tensor& x, const at::Tensor& weight,
                              std::array<bool, 3> wanted) {
  const auto [wants_x, wants_weight, wants_bias] = wanted;
  if (!wants_x && !wants_weight) return {{}, {}, wants_bias ? column_sums(dy) : at::Tensor()};
  const OptionalTensor a = wants_weight ? OptionalTensor(x) : std::nullopt;
  const OptionalTensor b = wants_x ? OptionalTensor(weight.t()) : std::nullopt;
  const std::array column_major = {false, !weight.defined() || !is_column_major(weight)};
  constexpr bool kMayCopyWeight = false;
  auto [dx, dweight, dbias] =
      wants_bias ? gemm_and_bias_backward(dy, a, b, column_major, kMayCopyWeight)
                 : std::tuple_cat(gemm_backward(dy, a, b, column_major, kMayCopyWeight), std::tuple(at::Tensor()));
  return {dx, wants_weight ? dweight.t() : dweight, dbias};
}

at::Tensor gated_dgrad_in_turn(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                               const at::Tensor& up_weight) {
  const auto product = [](const at::Tensor& gradient, const at::Tensor& weight, const OptionalTensor& addend) {
    return gemm_op(gradient, weight, addend, "none", std::nullopt, /*one_launch=*/true);
  };
  return product(dup, up_weight, product(dz, z_weight, std::nullopt));
}

TensorQuadruple gated_wgrad_in_turn(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& x,
                                    bool with_biases) {
  const TensorTriple of_z = linear_gradients(dz, x, {}, {false, true, with_biases});
  const TensorTriple of_up = linear_gradients(dup, x, {}, {false, true, with_biases});
  return {std::get<1>(of_z), std::get<1>(of_up), std::get<2>(of_z), std::get<2>(of_up)};
}

TensorTriple mlp_hidden(const at::Tensor& x, const at::Tensor& z_weight, const OptionalTensor& up_weight,
                        const OptionalTensor& z_bias, const OptionalTensor& up_bias, std::string_view activation,
                        std::array<bool, 2> wanted) {
  static const auto op = find_op<decltype(mlp_hidden)>("fusekit::_mlp_hidden");
  return op.call(x, z_weight, up_weight, z_bias, up_bias, activation, wanted);
}

TensorTriple mlp_hidden_backward(const at::Tensor& dy, const at::Tensor& down_weight, const at::Tensor& z,
                                 const OptionalTensor& up, std::string_view activation, std::array<bool, 2> wanted,
                                 bool overwrites) {
  static const auto op = find_op<decltype(mlp_hidden_backward)>("fusekit::_mlp_hidden_backward");
  return op.call(dy, down_weight, z, up, activation, wanted, overwrites);
}

at::Tensor mlp_gated_dgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& z_weight,
                           const at::Tensor& up_weight) {
  static const auto op = find_op<decltype(mlp_gated_dgrad)>("fusekit::_mlp_gated_dgrad");
  return op.call(dz, dup, z_weight, up_weight);
}

TensorQuadruple mlp_gated_wgrad(const at::Tensor& dz, const at::Tensor& dup, const at::Tensor& x, bool with_biases) {
  static const auto op = find_op<decltype(mlp_gated_wgrad)>("fusekit::_mlp_gated_wgrad");
  return op.call(dz, dup, x, with_biases);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_internal_op<hidden_host>(library,
                                    "_mlp_hidden(Tensor x, Tensor z_weight, Tensor? up_weight, Tensor? z_bias, "
                                    "Tensor? up_bias, str activation, bool[2] wanted) -> (Tensor, Tensor, Tensor)");
  register_internal_op<hidden_backward_host>(
      library,
      "_mlp_hidden_backward(Tensor dy, Tensor down_weight, Tensor z, Tensor? up, str activation, bool[2] wanted, "
      "bool overwrites) -> (Tensor, Tensor, Tensor)");
  register_internal_op<gated_dgrad_host>(
      library, "_mlp_gated_dgrad(Tensor dz, Tensor dup, Tensor z_weight, Tensor up_weight) -> Tensor");
  register_internal_op<gated_wgrad_in_turn>(
      library,
      "_mlp_gated_wgrad(Tensor dz, Tensor dup, Tensor x, bool with_biases) -> (Tensor, Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
