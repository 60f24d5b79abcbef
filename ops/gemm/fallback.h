// GEMMs that our own kernels do not take go through cuBLAS, and are still accumulated in fp32 and rounded once.
#pragma once

#include "gemm/run.h"

namespace fusekit {

/// How cuBLASLt gets a 16-bit bias.
enum class BiasAs : uint8_t {
  MatrixC,   ///< with a pitch of 0; C is added before the rounding
  Epilogue,  ///< faster, but only for a GEMM that `suits_cublas`: on others, some algorithms round the product first
};

/// Output 0 is row-major.
void run_on_cublas(GpuCall& call, const GemmArguments& arguments, BiasAs bias_as);

/// out = a @ b, or out += a @ b, through ATen. `out` is fp32 and row-major.
void multiply_into_fp32(at::Tensor out, const at::Tensor& a, const at::Tensor& b, bool accumulates = false);

/// One cuBLASLt call for a GEMM that `only_adds`. Returns false, having launched nothing, if cuBLASLt cannot take the
/// layouts. ATen's own call may round the partial sums of a split to 16 bits, and takes no factors from device memory,
/// as `alpha_and_beta` gives them for the product and the input.
bool run_on_cublaslt(GpuCall& call, const GemmProblem& problem, BiasAs bias_as = BiasAs::MatrixC,
                     const float* alpha_and_beta = nullptr);

}  // namespace fusekit
