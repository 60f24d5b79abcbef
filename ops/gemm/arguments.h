// A GEMM on tensors, for either device.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "fusekit/activation.h"
#include "gemm/epilogues/bias_activation.h"

namespace fusekit {

/// GemmProblem as tensors. Output 0 is dense, row- or column-major; the other outputs and the inputs may be undefined.
struct GemmArguments {
  at::Tensor a;
  at::Tensor b;
  std::array<at::Tensor, kMaxEpilogueOutputs> outputs = {};
  const EpilogueTraits* epilogue = &BiasActivation::kTraits;
  std::array<at::Tensor, kMaxEpilogueInputs> inputs = {};
  Activation activation = Activation::None;
  at::Tensor b_column_sums = {};  ///< contiguous; only if `gemm_sums_columns`

  [[nodiscard]] const at::Tensor& out() const { return outputs[0]; }
};

/// The CPU path: ATen's product in fp32, or fp64 for fp64, and then the family's own `apply`.
void run_gemm_with_aten(const GemmArguments& arguments);

}  // namespace fusekit
