// What token_mix's kernels for the CPU, for Meta tensors and for CUDA share.
#pragma once

#include <array>
#include <vector>

#include "common/tensors.h"

namespace fusekit::shift {

void check(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous, const OptionalTensor& cu_seqlens);

/// A gradient that is not wanted is undefined.
struct Gradients {
  /// Checks the backward's arguments, and allocates. `wanted` is in the order of the members.
  Gradients(at::TensorList grads, at::TensorList given_mixes, const OptionalTensor& given_x,
            const OptionalTensor& given_previous, const OptionalTensor& cu_seqlens, std::array<bool, 3> wanted);

  at::Tensor x;
  at::Tensor mixes;  ///< a row for each mix, padded as `ColumnSums` pads its partial rows
  at::Tensor previous;
};

std::vector<at::Tensor> forward_host(const at::Tensor& x, at::TensorList mixes, const OptionalTensor& previous,
                                     const OptionalTensor& cu_seqlens);

/// `grads` and `mixes` belong to the outputs that were used. Only the mixes' gradients need `x` and `previous`.
TensorTriple backward_host(at::TensorList grads, at::TensorList mixes, const OptionalTensor& x,
                           const OptionalTensor& previous, const OptionalTensor& cu_seqlens,
                           std::array<bool, 3> wanted);

}  // namespace fusekit::shift
