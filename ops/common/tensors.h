// Names and small helpers for the tensors that ops take and return.
#pragma once

#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <optional>
#include <tuple>

namespace fusekit {

using OptionalTensor = std::optional<at::Tensor>;
using TensorPair = std::tuple<at::Tensor, at::Tensor>;
using TensorTriple = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

/// An undefined tensor counts as no tensor.
inline bool given(const OptionalTensor& tensor) { return tensor.has_value() && tensor->defined(); }

inline OptionalTensor if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

/// Every output and gradient is contiguous, whatever the inputs' strides.
inline at::Tensor contiguous_empty_like(const at::Tensor& model) {
  return at::empty_symint(model.sym_sizes(), model.options());
}

/// Whether a == b. False too where tracing cannot tell, as with sizes that depend on data.
inline bool surely_equal(const c10::SymInt& a, const c10::SymInt& b) { return TORCH_GUARD_OR_FALSE(a.sym_eq(b)); }

/// A GEMM's gradient takes its operand's layout, or autograd would copy the gradient into that layout.
inline bool is_column_major(const at::Tensor& matrix) {
  return surely_equal(matrix.sym_stride(0), 1) && !surely_equal(matrix.sym_stride(1), 1);
}

/// A matrix whose rows start at multiples of `multiple` elements, so that TMA can address any width.
inline at::Tensor empty_padded(const c10::SymInt& rows, const c10::SymInt& columns, int64_t multiple,
                               const at::TensorOptions& options) {
  const c10::SymInt pitch = (columns + (multiple - 1)) / multiple * multiple;
  at::Tensor matrix = at::empty_symint({rows, pitch}, options);
  return surely_equal(pitch, columns) ? matrix : matrix.narrow_symint(1, 0, columns);
}

/// `tensor` with its leading dimensions merged into one.
inline at::Tensor as_matrix_of_rows(const at::Tensor& tensor) {
  if (tensor.dim() == 2) return tensor;
  c10::SymInt rows = 1;
  for (const c10::SymInt& size : tensor.sym_sizes().slice(0, tensor.dim() - 1)) rows *= size;
  return tensor.reshape_symint({rows, tensor.sym_size(-1)});
}

/// `tensor` in the type that arithmetic is done in: fp32, or fp64 for fp64.
inline at::Tensor widened(const at::Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

/// `value` rounded once into a new tensor like `model`.
inline at::Tensor rounded_like(const at::Tensor& model, const at::Tensor& value) {
  return contiguous_empty_like(model).copy_(value);
}

}  // namespace fusekit
