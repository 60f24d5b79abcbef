#include "gemm/operand_copies.h"

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/copy_kernels.h"
#include "gemm/padding.h"
#include "gemm/run.h"

namespace fusekit {
namespace {

at::Tensor padded_empty_like(const GpuCall& call, const at::Tensor& matrix) {
  at::Tensor copy = call.empty({matrix.size(0), padded_pitch(matrix.size(1), dtype_of(matrix))}, matrix.scalar_type());
  copy.unsafeGetTensorImpl()->set_sizes_and_strides(matrix.sizes(), {copy.stride(0), 1});  // a view, without a dispatch
  return copy;
}

PaddedCopy describe_copy(const at::Tensor& source, const at::Tensor& target) {
  return {as_matrix(source), as_matrix(target)};
}

}  // namespace

bool by_rows(const at::Tensor& matrix) { return has_tma_rows(as_matrix(matrix), dtype_of(matrix)); }

bool by_columns(const at::Tensor& matrix) { return has_tma_rows(as_matrix(matrix).transposed(), dtype_of(matrix)); }

void pad_for_tma(const GpuCall& call, at::Tensor& one, at::Tensor& other) {
  c10::SmallVector<at::Tensor, 2> sources;  // alive until the launch
  const auto replace = [&](at::Tensor& matrix) -> PaddedCopy {
    if (!matrix.defined() || !needs_padding(as_matrix(matrix), dtype_of(matrix))) return {};
    const bool transposed = pads_columns(as_matrix(matrix));
    const at::Tensor& source = sources.emplace_back(transposed ? matrix.t() : matrix);
    const at::Tensor target = padded_empty_like(call, source);
    matrix = transposed ? target.t() : target;
    return describe_copy(source, target);
  };
  const std::array copies = {replace(one), replace(other)};
  if (sources.empty()) return;
  record_path("padded_copy");
  launch_padded_copies(copies[0], copies[1], dtype_of(sources[0]), call.stream());
}

at::Tensor copy_by_rows(const GpuCall& call, const at::Tensor& matrix) {
  if (std::max(matrix.size(0), matrix.size(1)) > kMaxTmaExtent) return matrix.contiguous();
  at::Tensor copy = padded_empty_like(call, matrix);
  record_path("padded_copy");
  launch_padded_copies(describe_copy(matrix, copy), {}, dtype_of(matrix), call.stream());
  return copy;
}

at::Tensor copy_by_columns(const GpuCall& call, const at::Tensor& matrix) {
  at::Tensor copy = padded_empty_like(call, matrix.t()).t();
  record_path("relayout");
  launch_relayout(as_matrix(matrix), as_matrix(copy), call.stream());
  return copy;
}

}  // namespace fusekit
