// Copies that give a GEMM's operands layouts which the Hopper kernels can take. The results are views of padded memory.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit {

class GpuCall;

/// Whether TMA can fetch `matrix` row by row, or column by column.
bool by_rows(const at::Tensor& matrix);
bool by_columns(const at::Tensor& matrix);

/// Replaces each of the two matrices that TMA cannot address by a padded copy, in one launch. Either matrix may be
/// undefined.
void pad_for_tma(const GpuCall& call, at::Tensor& one, at::Tensor& other);

at::Tensor copy_by_rows(const GpuCall& call, const at::Tensor& matrix);

/// Transposes an fp32 matrix that is `by_rows` in memory.
at::Tensor copy_by_columns(const GpuCall& call, const at::Tensor& matrix);

}  // namespace fusekit
