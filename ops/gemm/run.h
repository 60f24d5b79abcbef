// Runs a GEMM on a GPU: on the matrix-vector kernel or our Hopper kernels where they suit, and otherwise through
// cuBLAS.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "gemm/arguments.h"
#include "gemm/launch.h"

namespace fusekit {

class GpuCall;

Matrix as_matrix(const at::Tensor& tensor);

GemmProblem describe(const GemmArguments& arguments);

/// Whether `a @ b` should run on the Hopper kernels, from padded copies of the operands that TMA cannot address.
bool should_pad(const GpuCall& call, const at::Tensor& a, const at::Tensor& b);

/// Whether `out = a @ b` should take a padded copy of b, where a needs none.
bool should_pad_b(const GpuCall& call, const at::Tensor& a, const at::Tensor& b, const at::Tensor& out);

/// Replaces the operands that the Hopper kernels should not read where they lie by padded copies. With `one_launch`,
/// that is only an a that they cannot read.
void pad_operands(const GpuCall& call, GemmArguments& arguments);

/// Whether the device, the TF32 switch and ForceGemmKernel allow the Hopper kernels for this dtype.
bool hopper_gemm_allowed(DType dtype, const DeviceInfo& device);

/// Whether the Hopper kernels will take the GEMM. A `hopper_only` family can run nowhere else.
bool runs_on_hopper(const GpuCall& call, const GemmArguments& arguments);

/// The columns of a tile in the plan that `run_gemm` will take. The GEMM must run on Hopper.
int gemm_tile_width(const GpuCall& call, const GemmArguments& arguments);

bool gemm_sums_columns(const GpuCall& call, const GemmArguments& arguments);

/// Returns the PDL dependency of a following kernel that reads only the GEMM's operands.
PdlDependency run_gemm(GpuCall& call, const GemmArguments& arguments);

/// `run_gemm` for an op that is this one GEMM, which cuBLAS gets if it `suits_cublas`.
void run_lone_gemm(GpuCall& call, const GemmArguments& arguments);

/// Runs two GEMMs, such as dgrad and wgrad, that both read the elements of `one.a`. Neither GEMM may touch the other's
/// output. cuBLAS gets `other` if `second_suits_cublas`.
PdlDependency run_gemm_pair(GpuCall& call, const GemmArguments& one, const GemmArguments& other);

std::vector<std::string> hopper_kernels(const at::Tensor& a, const at::Tensor& b);

}  // namespace fusekit
