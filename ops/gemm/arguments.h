// A GEMM on tensors, for either device.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "fusekit/activation.h"
#include "gemm/epilogues/bias_activation.h"

namespace fusekit {

/// GemmProblem as tensors. Outputs are row-major, or dense and column-major. What is left out is undefined.
struct GemmArguments {
  at::Tensor a;
  at::Tensor b;
  std::array<at::Tensor, kMaxEpilogueOutputs> outputs = {};
  const EpilogueTraits* epilogue = &BiasActivation::kTraits;
  std::array<at::Tensor, kMaxEpilogueInputs> inputs = {};
  Activation activation = Activation::None;
  at::Tensor b_column_sums = {};  ///< contiguous; only if `gemm_sums_columns`
  bool accumulates = false;
  const int* live_m = nullptr;
  const int* live_k = nullptr;
  at::Tensor second_a = {};
  at::Tensor second_b = {};
  FamilyArguments family_arguments = {};
  bool one_launch = false;  ///< see `gemm_op`

  [[nodiscard]] const at::Tensor& out() const { return outputs[0]; }
};

/// The CPU path: ATen's product in fp32, or fp64 for fp64, and then the family's own `apply`.
void run_gemm_with_aten(const GemmArguments& arguments);

}  // namespace fusekit
