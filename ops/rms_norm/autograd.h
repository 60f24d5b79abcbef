// The forward and backward that the norms' autograd Functions share.
#pragma once

#include "common/dispatch.h"
#include "rms_norm/arguments.h"

namespace fusekit {

/// The norm and, with a residual, the sum. Saves what the backward needs.
TensorPair norm_forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& residual,
                        const NormParameters& parameters, double eps);

/// `grads` are those of the norm and, if there was a residual, of the sum. The Function's tensors must be x, the
/// residual, the weight and the bias, in that order, or those of them that it has.
NormGradients norm_backward(AutogradContext* context, const variable_list& grads, bool centered);

/// x and the residual under autocast. An fp32 residual stays beside a 16-bit x. Any other pair meets at the wider
/// dtype, as in a sum.
TensorPair autocast_summands(const at::Tensor& x, const at::Tensor& residual);

}  // namespace fusekit
