// The differentiable op under linear and matmul: activation(a @ b + addend), or a @ b + addend + residual, on matrices.
#pragma once

#include <string_view>

#include "common/checks.h"
#include "common/tensors.h"
#include "gemm/arguments.h"

namespace fusekit {

/// With a `residual`, which is `[M, N]`, an addend must be `[N]` and the activation "none". Without an addend, the
/// residual takes its place. `one_launch` reads a and b where they lie if it can, never copies b, splits no K through a
/// workspace, and leaves no GEMM to cuBLAS that the Hopper kernels can take.
at::Tensor gemm_op(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view activation,
                   const OptionalTensor& residual = std::nullopt, bool one_launch = false);

/// `gemm_op`, and the activation's input as well. Not differentiable.
TensorPair gemm_and_preactivation(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                  std::string_view activation);

/// dgrad (dz @ b^T) if `b` is given, and wgrad (a^T @ dz) if `a` is given. Each gradient is row-major, or column-major
/// if its flag says so. Unless `may_copy_b`, b is read where it lies, and an operand that is left unaligned makes its
/// product `one_launch`.
TensorPair gemm_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                         std::array<bool, 2> column_major, bool may_copy_b);

/// `gemm_backward`, and the sums of dz's columns as well.
TensorTriple gemm_and_bias_backward(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                    std::array<bool, 2> column_major, bool may_copy_b);

Activation check_gemm(const Checks& checks, const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                      std::string_view activation);

/// Checks the arguments of `gemm_op`, and gives the epilogue its inputs. The caller allocates the outputs.
GemmArguments forward_arguments(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend,
                                std::string_view activation, const OptionalTensor& residual);

/// Checks the arguments of `gemm_backward` and allocates its results.
TensorPair allocate_gemm_gradients(const at::Tensor& dz, const OptionalTensor& a, const OptionalTensor& b,
                                   std::array<bool, 2> column_major);

}  // namespace fusekit
