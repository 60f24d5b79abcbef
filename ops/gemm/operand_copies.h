// Copies that give a product's operands layouts which the engine can take. The results are views of padded memory.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit {

class GpuCall;

/// Whether TMA can fetch `matrix` row by row, or column by column.
bool by_rows(const at::Tensor& matrix);
bool by_columns(const at::Tensor& matrix);

/// Replaces each of the two that TMA cannot address by a copy that it can, in one launch. Either may be undefined.
void pad_for_tma(const GpuCall& call, at::Tensor& one, at::Tensor& other);

at::Tensor copy_by_rows(const GpuCall& call, const at::Tensor& matrix);

/// For an fp32 matrix that is `by_rows`.
at::Tensor copy_by_columns(const GpuCall& call, const at::Tensor& matrix);

}  // namespace fusekit
