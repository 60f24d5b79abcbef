// Per-channel parameters in the dtypes that kernels are compiled for.
#pragma once

#include "common/tensors.h"

namespace fusekit {

/// Two parameters, such as a weight and a bias, in one dtype: x's or fp32. A parameter of any other dtype is widened to
/// fp32, and so is a 16-bit one beside one of fp32. A parameter that is not given stays undefined.
inline TensorPair parameters_of_one_dtype(const OptionalTensor& first, const OptionalTensor& second,
                                          const at::Tensor& x) {
  const auto differs = [&](const OptionalTensor& parameter) {
    return given(parameter) && parameter->scalar_type() != x.scalar_type();
  };
  const at::ScalarType dtype = differs(first) || differs(second) ? at::kFloat : x.scalar_type();
  const auto cast = [&](const OptionalTensor& parameter) {
    if (!given(parameter)) return at::Tensor();
    return parameter->scalar_type() == dtype ? *parameter : parameter->to(dtype);
  };
  return {cast(first), cast(second)};
}

}  // namespace fusekit
