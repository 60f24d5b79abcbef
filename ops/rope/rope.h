// What rope's kernels for the CPU, for Meta tensors and for CUDA share.
#pragma once

#include <array>

#include "common/tensors.h"

namespace fusekit {

/// The gradients of q, of k and of their norm weights.
using RopeGradients = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

/// What the backward has of q, or of k.
struct RopeBackwardSide {
  const OptionalTensor& dy;  ///< of the turned heads; may be left out if no gradient of the side is wanted
  const OptionalTensor& x;   ///< may be left out without a norm
  const OptionalTensor& weight;
  bool wants_dx;
  bool wants_dweight;

  [[nodiscard]] bool wanted() const { return wants_dx || wants_dweight; }
};

void check_rope(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight, double eps);

void check_rope_backward(const RopeBackwardSide& q, const RopeBackwardSide& k, const at::Tensor& cos,
                         const at::Tensor& sin);

namespace rope_host {

TensorPair forward(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                   bool interleaved, const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight,
                   double eps);

/// `wanted` is in the order of RopeGradients.
RopeGradients backward(const OptionalTensor& q_dy, const OptionalTensor& k_dy, const OptionalTensor& q,
                       const OptionalTensor& k, const at::Tensor& cos, const at::Tensor& sin, bool interleaved,
                       const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight, double eps,
                       std::array<bool, 4> wanted);

}  // namespace rope_host
}  // namespace fusekit
