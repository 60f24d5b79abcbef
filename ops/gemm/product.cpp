// The product op: schemas, checks, autograd, and the Meta and CPU kernels.
#include "gemm/product.h"

#include <ATen/ExpandUtils.h>
#include <ATen/autocast_mode.h>

#include "activation/activation.h"
#include "common/dispatch.h"
#include "common/record_path.h"

namespace fusekit {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;

Activation check_product(const Checks& checks, const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                         std::string_view activation) {
  checks.floating({"a", a});
  checks.rank({"a", a}, 2);
  checks.same_device({"b", b}, {"a", a});
  checks.same_dtype({"b", b}, {"a", a});
  checks.rank({"b", b}, 2);
  checks.shape({"b", b}, {a.sym_size(1), b.sym_size(1)});
  if (given(addend)) {
    checks.same_device({"addend", addend.value()}, {"a", a});
    checks.same_dtype({"addend", addend.value()}, {"a", a});
    const std::array result{a.sym_size(0), b.sym_size(1)};
    checks.that(at::is_expandable_to(addend.value().sym_sizes(), c10::SymIntArrayRef(result)),
                "addend must broadcast to shape ", c10::SymIntArrayRef(result), ", got ", addend.value().sym_sizes());
  }
  return check_activation(checks, activation);
}

TensorPair allocate_product_gradients(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                      std::array<bool, 2> column_major) {
  constexpr Checks kChecks("_product_backward");
  kChecks.floating({"dz", dz});
  kChecks.rank({"dz", dz}, 2);
  const auto check = [&](Argument operand, int64_t shared_dim) {
    kChecks.same_device(operand, {"dz", dz});
    kChecks.same_dtype(operand, {"dz", dz});
    kChecks.that(operand.tensor.dim() == 2 && operand.tensor.sym_size(shared_dim) == dz.sym_size(shared_dim),
                 operand.name, " must suit dz's shape ", dz.sym_sizes(), ", got ", operand.tensor.sym_sizes());
  };
  const auto allocate = [&](const c10::SymInt& rows, const c10::SymInt& columns, bool transposed) {
    return transposed ? at::empty_symint({columns, rows}, dz.options()).t()
                      : at::empty_symint({rows, columns}, dz.options());
  };
  if (given(a)) check({"a", a.value()}, 0);
  if (given(b)) check({"b", b.value()}, 1);
  return {given(b) ? allocate(dz.sym_size(0), b.value().sym_size(0), column_major[0]) : at::Tensor(),
          given(a) ? allocate(a.value().sym_size(1), dz.sym_size(1), column_major[1]) : at::Tensor()};
}

at::Tensor autocast_operand(const at::Tensor& operand) {
  if (!operand.is_cuda() && !operand.is_cpu()) return operand;
  const at::DeviceType device = operand.device().type();
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device), operand, device);
}

OptionalTensor autocast_operand(const OptionalTensor& operand) {
  return given(operand) ? autocast_operand(operand.value()) : operand;
}

namespace {

/// The output and the pre-activation.
TensorPair forward_both_cpu(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                            std::string_view name) {
  const Activation activation = check_product(Checks("_product"), a, b, addend, name);
  const at::Tensor y = at::empty_symint({a.sym_size(0), b.sym_size(1)}, a.options());
  if (a.is_meta()) return {y, contiguous_empty_like(y)};

  record_path("cpu");
  const BelowAutocast guard;
  const at::Tensor z = widened(a).mm(widened(b));
  if (given(addend)) z.add_(addend.value());
  return {y.copy_(activate_with_aten(activation, z)), z.to(y.scalar_type())};
}

at::Tensor forward_cpu(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name) {
  return std::get<0>(forward_both_cpu(a, b, addend, name));
}

TensorPair backward_cpu(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                        std::array<bool, 2> column_major) {
  const auto [da, db] = allocate_product_gradients(dz, a, b, column_major);
  if (dz.is_meta()) return {da, db};

  record_path("cpu");
  const BelowAutocast guard;
  if (da.defined()) da.copy_(widened(dz).mm(widened(b.value()).t()));
  if (db.defined()) db.copy_(widened(a.value()).t().mm(widened(dz)));
  return {da, db};
}

/// A gradient takes its operand's layout, or autograd would copy it into that.
bool is_column_major(const at::Tensor& matrix) { return matrix.sym_stride(0) == 1 && matrix.sym_stride(1) != 1; }

/// Whether an addend of this shape is one row, whose gradient is then the column sums of dz.
bool is_bias(c10::SymIntArrayRef shape, const c10::SymInt& columns) {
  return !shape.empty() && shape.back() == columns && (shape.size() == 1 || shape.front() == 1);
}

struct Product : torch::autograd::Function<Product> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& a, const at::Tensor& b,
                            const OptionalTensor& addend, Activation activation) {
    static const auto both = find_op<decltype(forward_both_cpu)>("fusekit::_product_and_preactivation");
    const BelowAutograd guard;
    at::Tensor y;
    at::Tensor saved;
    if (needs_preactivation(activation)) {
      std::tie(y, saved) = both.call(a, b, addend, to_string(activation));
    } else {
      y = product(a, b, addend, to_string(activation));
      if (activation != Activation::None) saved = y;
    }
    // Each operand is needed only for the other's gradient.
    context->save_for_backward({b.requires_grad() ? a : at::Tensor(), a.requires_grad() ? b : at::Tensor(), saved});
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->saved_data["a_column_major"] = is_column_major(a);
    context->saved_data["b_column_major"] = is_column_major(b);
    if (given(addend)) context->saved_data["addend_shape"] = addend.value().sym_sizes();
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    static const auto products = find_op<decltype(backward_cpu)>("fusekit::_product_backward");
    auto& data = context->saved_data;
    const variable_list saved = context->get_saved_variables();
    const auto activation = static_cast<Activation>(data["activation"].toInt());
    const bool wants_a = context->needs_input_grad(0);
    const bool wants_b = context->needs_input_grad(1);
    const bool wants_addend = data.count("addend_shape") != 0 && context->needs_input_grad(2);
    const auto addend_shape = wants_addend ? data["addend_shape"].toSymIntVector() : std::vector<c10::SymInt>();
    const bool wants_sums = wants_addend && is_bias(addend_shape, grads[0].sym_size(1));
    const bool computes_dz = activation != Activation::None && (wants_a || wants_b || !wants_sums);

    at::Tensor dz = grads[0];
    at::Tensor da;
    at::Tensor db;
    at::Tensor daddend;
    if (computes_dz || wants_sums) {
      auto [computed, sums] =
          activation_backward(grads[0], if_defined(saved[2]), to_string(activation), {computes_dz, wants_sums});
      if (computes_dz) dz = computed;
      if (wants_sums) daddend = addend_shape.size() == 1 ? sums : sums.unsqueeze(0);
    }
    if (wants_a || wants_b) {
      std::tie(da, db) = products.call(dz, wants_b ? OptionalTensor(saved[0]) : std::nullopt,
                                       wants_a ? OptionalTensor(saved[1]) : std::nullopt,
                                       {data["a_column_major"].toBool(), data["b_column_major"].toBool()});
    }
    if (wants_addend && !wants_sums) daddend = at::sum_to(dz, addend_shape);
    return {da, db, daddend, {}};
  }
};

at::Tensor forward_autograd(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                            std::string_view activation) {
  if (any_needs_gradient(a, b, addend)) return Product::apply(a, b, addend, parse_activation(activation));
  const BelowAutograd guard;
  return product(a, b, addend, activation);
}

}  // namespace

at::Tensor product(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                   std::string_view activation) {
  static const auto op = find_op<decltype(product)>("fusekit::_product");
  return op.call(a, b, addend, activation);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  using c10::DispatchKey;
  library.def("_product(Tensor a, Tensor b, Tensor? addend, str activation) -> Tensor", {at::Tag::pt2_compliant_tag});
  library.def("_product_and_preactivation(Tensor a, Tensor b, Tensor? addend, str activation) -> (Tensor, Tensor)");
  library.def("_product_backward(Tensor dz, Tensor? a, Tensor? b, bool[2] column_major) -> (Tensor, Tensor)");
  library.impl("_product", DispatchKey::Autograd, TORCH_FN(forward_autograd));
  library.impl("_product_and_preactivation", DispatchKey::Autograd, no_second_derivative());
  library.impl("_product_backward", DispatchKey::Autograd, no_second_derivative());
  for (const DispatchKey key : {DispatchKey::CPU, DispatchKey::Meta}) {
    library.impl("_product", key, TORCH_FN(forward_cpu));
    library.impl("_product_and_preactivation", key, TORCH_FN(forward_both_cpu));
    library.impl("_product_backward", key, TORCH_FN(backward_cpu));
  }
}

}  // namespace fusekit
