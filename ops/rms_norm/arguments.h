// What tells one norm from another, for the code that rms_norm and layer_norm share.
#pragma once

#include "common/tensors.h"

namespace fusekit {

struct NormParameters {
  static NormParameters rms(const OptionalTensor& weight, double offset) {
    static const OptionalTensor no_bias;
    return {weight, no_bias, offset, false};
  }
  static NormParameters layer(const OptionalTensor& weight, const OptionalTensor& bias) {
    return {weight, bias, 0.0, true};
  }

  const OptionalTensor& weight;
  const OptionalTensor& bias;
  double offset;  ///< added to the weight
  bool centered;  ///< a layer norm
};

/// The gradients of x, of the residual, of the weight and of the bias.
using NormGradients = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

/// The sizes of what a forward saves: for each row its scale, or in a layer norm its scale and its mean.
template <typename Size>
c10::SmallVector<Size, 5> statistics_sizes(c10::ArrayRef<Size> x_sizes, bool centered) {
  c10::SmallVector<Size, 5> sizes(x_sizes.begin(), x_sizes.end());
  sizes.back() = centered ? 2 : 1;
  return sizes;
}

}  // namespace fusekit
