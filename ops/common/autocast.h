// Autocast policies for `register_op`. A policy is built from an op's arguments, and then casts each tensor.
// A tensor that is undefined or not floating-point passes unchanged, for the op's own checks to refuse by name.
#pragma once

#include <type_traits>

#include "common/tensors.h"

namespace fusekit::autocast {

inline bool is_floating(const at::Tensor& tensor) { return tensor.defined() && tensor.is_floating_point(); }

/// For matrix products: every tensor goes to autocast's lower precision, and the cast of a weight is cached.
struct Lower {
  explicit Lower(const auto&... /*arguments*/) {}

  static at::Tensor cast(const at::Tensor& tensor);
};

/// For element-wise ops: the tensors meet at their widest dtype, as in ATen's addcmul.
class Promote {
 public:
  explicit Promote(const at::Tensor& first, const auto&... others) : dtype_(first.scalar_type()) {
    (widen_for(others), ...);
  }

  [[nodiscard]] at::Tensor cast(const at::Tensor& tensor) const {
    return is_floating(tensor) && c10::isFloatingType(dtype_) ? tensor.to(dtype_) : tensor;
  }

 private:
  void widen_for(const auto& /*no_tensor*/) {}
  void widen_for(const OptionalTensor& tensor) { widen_for(tensor.value_or(at::Tensor())); }
  void widen_for(const at::Tensor& tensor) {
    if (is_floating(tensor) && c10::isFloatingType(dtype_)) dtype_ = c10::promoteTypes(dtype_, tensor.scalar_type());
  }

  at::ScalarType dtype_;
};

/// For ops that compute in fp32 anyway: the first tensor keeps its dtype, and a tensor of another dtype goes to fp32.
class KeepFirst {
 public:
  explicit KeepFirst(const at::Tensor& first, const auto&... /*others*/) : dtype_(first.scalar_type()) {}

  [[nodiscard]] at::Tensor cast(const at::Tensor& tensor) const {
    return is_floating(tensor) && tensor.scalar_type() != dtype_ ? tensor.to(at::kFloat) : tensor;
  }

 private:
  at::ScalarType dtype_;
};

/// `argument` after `policy`, if the argument is a tensor.
template <typename Policy, typename Argument>
decltype(auto) apply(const Policy& policy, const Argument& argument) {
  if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return policy.cast(argument);
  } else if constexpr (std::is_same_v<Argument, OptionalTensor>) {
    return given(argument) ? OptionalTensor(policy.cast(*argument)) : argument;
  } else {
    return argument;
  }
}

}  // namespace fusekit::autocast
