// The GEMM op: schemas, checks, and the Meta and CPU kernels.
#include "gemm/gemm_op.h"

#include <ATen/ExpandUtils.h>

#include "activation/activation.h"
#include "common/record_path.h"
#include "common/register_op.h"

namespace fusekit {
namespace {

/// Whether every row of the product gets the same row of `addend`.
bool is_one_row(const at::Tensor& addend) {
  return addend.dim() < 2 || TORCH_STATICALLY_KNOWN_TRUE(addend.sym_size(0).sym_eq(1)) ||
         TORCH_STATICALLY_KNOWN_TRUE(addend.sym_stride(0).sym_eq(0));
}

}  // namespace

Activation check_gemm(const Checks& checks, const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                      std::string_view activation) {
  checks.floating({"a", a});
  checks.rank({"a", a}, 2);
  checks.same_device({"b", b}, {"a", a});
  checks.same_dtype({"b", b}, {"a", a});
  checks.rank({"b", b}, 2);
  checks.that(b.sym_size(0) == a.sym_size(1), "b's first dimension must be a's last, ", a.sym_size(1), ", got shape ",
              b.sym_sizes());
  if (given(addend)) {
    checks.same_device({"addend", addend.value()}, {"a", a});
    checks.same_dtype({"addend", addend.value()}, {"a", a});
    const std::array result{a.sym_size(0), b.sym_size(1)};
    checks.that(at::is_expandable_to(addend.value().sym_sizes(), c10::SymIntArrayRef(result)),
                "addend must broadcast to shape ", c10::SymIntArrayRef(result), ", got ", addend.value().sym_sizes());
  }
  return check_activation(checks, activation);
}

GemmArguments forward_arguments(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                std::string_view activation, const OptionalTensor& residual) {
  constexpr Checks kChecks("_gemm");
  GemmArguments arguments{.a = a, .b = b, .activation = check_gemm(kChecks, a, b, addend, activation)};
  if (given(addend)) arguments.inputs.at(is_one_row(addend.value()) ? 0 : 1) = addend.value();
  if (!given(residual)) return arguments;

  kChecks.that(given(addend) && arguments.activation == Activation::None, "a residual needs a bias and no activation");
  kChecks.shape({"addend", addend.value()}, {b.sym_size(1)});
  kChecks.same_device({"residual", residual.value()}, {"a", a});
  kChecks.same_dtype({"residual", residual.value()}, {"a", a});
  kChecks.shape({"residual", residual.value()}, {a.sym_size(0), b.sym_size(1)});
  arguments.inputs[1] = residual.value();
  return arguments;
}

TensorPair allocate_gemm_gradients(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                   std::array<bool, 2> column_major) {
  constexpr Checks kChecks("_gemm_backward");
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

namespace {

/// The output and, if `kKeepPreactivation`, the pre-activation.
template <bool kKeepPreactivation>
TensorPair forward_host(GemmArguments arguments) {
  const at::Tensor y = at::empty_symint({arguments.a.sym_size(0), arguments.b.sym_size(1)}, arguments.a.options());
  arguments.outputs = {y, kKeepPreactivation ? contiguous_empty_like(y) : at::Tensor()};
  if (!y.is_meta()) {
    record_path("cpu");
    run_gemm_with_aten(arguments);
  }
  return {y, arguments.outputs[1]};
}

at::Tensor forward_cpu(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name,
                       const OptionalTensor& residual, bool /*one_launch*/) {
  return std::get<0>(forward_host<false>(forward_arguments(a, b, addend, name, residual)));
}

TensorPair forward_both_cpu(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                            std::string_view name) {
  return forward_host<true>(forward_arguments(a, b, addend, name, std::nullopt));
}

TensorPair backward_cpu(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                        std::array<bool, 2> column_major, bool /*may_copy_b*/) {
  const auto [da, db] = allocate_gemm_gradients(dz, a, b, column_major);
  if (dz.is_meta()) return {da, db};

  record_path("cpu");
  const BelowAutocast guard;
  if (da.defined()) da.copy_(widened(dz).mm(widened(b.value()).t()));
  if (db.defined()) db.copy_(widened(a.value()).t().mm(widened(dz)));
  return {da, db};
}

TensorTriple backward_all_cpu(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                              std::array<bool, 2> column_major, bool may_copy_b) {
  const auto [da, db] = backward_cpu(dz, a, b, column_major, may_copy_b);
  return {da, db, column_sums(dz)};
}

}  // namespace

at::Tensor gemm_op(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view activation,
                   const OptionalTensor& residual, bool one_launch) {
  static const auto op = find_op<decltype(gemm_op)>("fusekit::_gemm");
  if (!given(addend) && activation == "none") return op.call(a, b, residual, activation, std::nullopt, one_launch);
  return op.call(a, b, addend, activation, residual, one_launch);
}

TensorPair gemm_and_preactivation(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                  std::string_view activation) {
  static const auto op = find_op<decltype(gemm_and_preactivation)>("fusekit::_gemm_and_preactivation");
  return op.call(a, b, addend, activation);
}

TensorPair gemm_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                         std::array<bool, 2> column_major, bool may_copy_b) {
  static const auto op = find_op<decltype(gemm_backward)>("fusekit::_gemm_backward");
  return op.call(dz, a, b, column_major, may_copy_b);
}

TensorTriple gemm_and_bias_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                    std::array<bool, 2> column_major, bool may_copy_b) {
  static const auto op = find_op<decltype(gemm_and_bias_backward)>("fusekit::_gemm_and_bias_backward");
  return op.call(dz, a, b, column_major, may_copy_b);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  // gemm_op_autograd.cpp has the autograd kernel.
  register_op<gemm_op>(
      library, "_gemm(Tensor a, Tensor b, Tensor? addend, str activation, Tensor? residual, bool one_launch) -> Tensor")
      .host<forward_cpu>();
  register_internal_op<forward_both_cpu>(
      library, "_gemm_and_preactivation(Tensor a, Tensor b, Tensor? addend, str activation) -> (Tensor, Tensor)");
  register_internal_op<backward_cpu>(
      library,
      "_gemm_backward(Tensor dz, Tensor? a, Tensor? b, bool[2] column_major, bool may_copy_b) -> (Tensor, Tensor)");
  register_internal_op<backward_all_cpu>(library,
                                         "_gemm_and_bias_backward(Tensor dz, Tensor? a, Tensor? b, bool[2] "
                                         "column_major, bool may_copy_b) -> (Tensor, Tensor, Tensor)");
}

}  // namespace fusekit
