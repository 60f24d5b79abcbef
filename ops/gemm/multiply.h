// Runs one product on a GPU: on the engine where it can, and otherwise through cuBLAS plus an epilogue kernel.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "gemm/engine.h"

namespace fusekit {

class GpuCall;

/// GemmProblem as tensors. `out` is dense, row- or column-major; the tensors after it may be undefined.
struct Multiplication {
  at::Tensor a;
  at::Tensor b;
  at::Tensor out;
  at::Tensor addend = {};
  at::Tensor preactivation = {};
  Activation activation = Activation::None;
  at::Tensor b_column_sums = {};  ///< contiguous; only if `engine_sums_columns`
};

Matrix as_matrix(const at::Tensor& tensor);

GemmProblem describe(const Multiplication& work);

/// Whether `a @ b` should run on the engine, from padded copies of the operands that TMA cannot address.
bool should_pad(const GpuCall& call, const at::Tensor& a, const at::Tensor& b);

/// Whether the device, the TF32 switch and ForceGemmKernel allow the engine for this dtype.
bool engine_allowed(DType dtype, const DeviceInfo& device);

bool engine_sums_columns(const GpuCall& call, const Multiplication& work);

/// Returns what the last launch is to a kernel that reads only the operands.
Prior multiply(GpuCall& call, const Multiplication& work);

/// Neither may touch the other's output.
Prior multiply_both(GpuCall& call, const Multiplication& one, const Multiplication& other);

std::vector<std::string> engine_kernels(const at::Tensor& a, const at::Tensor& b);

}  // namespace fusekit
