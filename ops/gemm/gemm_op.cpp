// The GEMM op: schemas, checks, and the Meta and CPU kernels.
#include "gemm/gemm_op.h"

#include <ATen/ExpandUtils.h>
#include <ATen/autocast_mode.h>

#include "activation/activation.h"
#include "common/dispatch.h"
#include "common/record_path.h"

namespace fusekit {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;
using TensorTriple = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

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
  const Activation activation = check_gemm(Checks("_gemm"), a, b, addend, name);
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
  const auto [da, db] = allocate_gemm_gradients(dz, a, b, column_major);
  if (dz.is_meta()) return {da, db};

  record_path("cpu");
  const BelowAutocast guard;
  if (da.defined()) da.copy_(widened(dz).mm(widened(b.value()).t()));
  if (db.defined()) db.copy_(widened(a.value()).t().mm(widened(dz)));
  return {da, db};
}

TensorTriple backward_all_cpu(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                              std::array<bool, 2> column_major) {
  const auto [da, db] = backward_cpu(dz, a, b, column_major);
  return {da, db, column_sums(dz)};
}

}  // namespace

at::Tensor gemm_op(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                   std::string_view activation) {
  static const auto op = find_op<decltype(gemm_op)>("fusekit::_gemm");
  return op.call(a, b, addend, activation);
}

TensorPair gemm_and_preactivation(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                  std::string_view activation) {
  static const auto op = find_op<decltype(gemm_and_preactivation)>("fusekit::_gemm_and_preactivation");
  return op.call(a, b, addend, activation);
}

TensorPair gemm_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                         std::array<bool, 2> column_major) {
  static const auto op = find_op<decltype(gemm_backward)>("fusekit::_gemm_backward");
  return op.call(dz, a, b, column_major);
}

TensorTriple gemm_and_bias_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                    std::array<bool, 2> column_major) {
  static const auto op = find_op<decltype(gemm_and_bias_backward)>("fusekit::_gemm_and_bias_backward");
  return op.call(dz, a, b, column_major);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  using c10::DispatchKey;
  library.def("_gemm(Tensor a, Tensor b, Tensor? addend, str activation) -> Tensor", {at::Tag::pt2_compliant_tag});
  library.def("_gemm_and_preactivation(Tensor a, Tensor b, Tensor? addend, str activation) -> (Tensor, Tensor)");
  library.def("_gemm_backward(Tensor dz, Tensor? a, Tensor? b, bool[2] column_major) -> (Tensor, Tensor)");
  library.def(
      "_gemm_and_bias_backward(Tensor dz, Tensor? a, Tensor? b, bool[2] column_major) -> (Tensor, Tensor, Tensor)");
  for (const char* name : {"_gemm_and_preactivation", "_gemm_backward", "_gemm_and_bias_backward"}) {
    library.impl(name, DispatchKey::Autograd, no_second_derivative());
  }
  for (const DispatchKey key : {DispatchKey::CPU, DispatchKey::Meta}) {
    library.impl("_gemm", key, TORCH_FN(forward_cpu));
    library.impl("_gemm_and_preactivation", key, TORCH_FN(forward_both_cpu));
    library.impl("_gemm_backward", key, TORCH_FN(backward_cpu));
    library.impl("_gemm_and_bias_backward", key, TORCH_FN(backward_all_cpu));
  }
}

}  // namespace fusekit
