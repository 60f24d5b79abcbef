// The dispatcher kernels of wkv7, rwkv7_mix and their two internal ops, which differ between devices only in the paths.
#pragma once

#include <vector>

#include "rwkv7/arguments.h"

namespace fusekit::rwkv7 {

/// Picks the path from the shapes, the dtypes and the device. A backward must get the path that saved for it.
using PathChoice = Path (*)(const Arguments&);

/// Allocate, answer for Meta and empty tensors, and leave the rest to the chosen path.
Outputs run_forward(PathChoice choose, const Arguments& arguments, bool for_backward);
std::vector<at::Tensor> run_backward(PathChoice choose, const Arguments& arguments, const Upstream& upstream,
                                     at::IntArrayRef wanted);

/// Gives `kKernel`, which takes either op's inputs as a list, the signatures of the two public schemas.
template <TensorPair (*kKernel)(at::TensorList, const OptionalTensor&, const OptionalTensor&, double)>
struct PublicKernels {
  using Tensor = const at::Tensor&;

  static TensorPair wkv7(Tensor r, Tensor w, Tensor k, Tensor v, Tensor a, Tensor b, const OptionalTensor& state,
                         const OptionalTensor& cu_seqlens) {
    return kKernel({r, w, k, v, a, b}, state, cu_seqlens, /*eps=*/0);
  }

  static TensorPair mix(Tensor r, Tensor w, Tensor k, Tensor v, Tensor a, Tensor g, Tensor k_k, Tensor k_a, Tensor r_k,
                        Tensor norm_weight, Tensor norm_bias, const OptionalTensor& state,
                        const OptionalTensor& cu_seqlens, double eps) {
    return kKernel({r, w, k, v, a, g, k_k, k_a, r_k, norm_weight, norm_bias}, state, cu_seqlens, eps);
  }
};

template <PathChoice kChoose>
struct DeviceKernels {
  static TensorPair infer(at::TensorList inputs, const OptionalTensor& state, const OptionalTensor& cu_seqlens,
                          double eps) {
    const Outputs outputs = run_forward(kChoose, {inputs, state, cu_seqlens, eps}, /*for_backward=*/false);
    return {outputs.y, outputs.state};
  }

  using Public = PublicKernels<infer>;

  static TensorTriple forward(at::TensorList inputs, const OptionalTensor& state, const OptionalTensor& cu_seqlens,
                              double eps) {
    const Outputs outputs = run_forward(kChoose, {inputs, state, cu_seqlens, eps}, /*for_backward=*/true);
    return {outputs.y, outputs.state, outputs.saved};
  }

  /// Returns a gradient for each place in `wanted`.
  static std::vector<at::Tensor> backward(const at::Tensor& dy, const OptionalTensor& dstate, const at::Tensor& saved,
                                          at::TensorList inputs, const OptionalTensor& state,
                                          const OptionalTensor& cu_seqlens, double eps, at::IntArrayRef wanted) {
    return run_backward(kChoose, {inputs, state, cu_seqlens, eps}, {dy, dstate.value_or(at::Tensor()), saved}, wanted);
  }
};

}  // namespace fusekit::rwkv7
