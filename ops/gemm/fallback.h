// Products that the engine does not take go through cuBLAS. They too are summed in fp32 and rounded once.
#pragma once

#include "gemm/multiply.h"

namespace fusekit {

/// `work.out` is row-major.
void multiply_with_cublas(GpuCall& call, const Multiplication& work);

/// One cuBLASLt call for a 16-bit product with no activation. Returns false, having launched nothing, if cuBLASLt
/// cannot take the layouts. ATen's own call may round the partial sums of a split to 16 bits.
bool multiply_with_cublaslt(const GemmProblem& problem, const Stream& stream);

}  // namespace fusekit
