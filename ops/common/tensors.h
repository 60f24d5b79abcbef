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

/// `tensor` in the type that arithmetic is done in: fp32, or fp64 for fp64.
inline at::Tensor widened(const at::Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

/// `value` rounded once into a new tensor like `model`.
inline at::Tensor rounded_like(const at::Tensor& model, const at::Tensor& value) {
  return contiguous_empty_like(model).copy_(value);
}

}  // namespace fusekit
