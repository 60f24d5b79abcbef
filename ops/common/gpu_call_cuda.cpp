#include "common/gpu_call.h"

#include <ATen/cuda/EmptyTensor.h>

#include <limits>

namespace fusekit {

DType dtype_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kHalf:
      return DType::Half;
    case at::kBFloat16:
      return DType::BFloat16;
    case at::kFloat:
      return DType::Float;
    default:
      TORCH_CHECK(false, "fusekit: no kernel for dtype ", tensor.scalar_type());
  }
}

void* address_of(const at::Tensor& tensor) { return const_cast<void*>(tensor.const_data_ptr()); }

bool is_dense_and_aligned(const at::Tensor& tensor) {
  return tensor.is_contiguous() && reinterpret_cast<uintptr_t>(address_of(tensor)) % kVectorBytes == 0;
}

at::Tensor dense_and_aligned(const at::Tensor& tensor) {
  return !tensor.defined() || is_dense_and_aligned(tensor) ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

int64_t row_count(const at::Tensor& tensor) {
  return c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - 1));
}

std::optional<Rows> as_rows(const at::Tensor& tensor) {
  struct Dimension {
    int64_t size;
    int64_t stride;
  };
  c10::SmallVector<Dimension, 4> outer;  // innermost first, with neighbours merged where the strides allow
  for (int64_t d = tensor.dim() - 2; d >= 0; --d) {
    if (tensor.size(d) == 1) continue;
    if (!outer.empty() && tensor.stride(d) == outer.back().size * outer.back().stride) {
      outer.back().size *= tensor.size(d);
    } else {
      outer.push_back({tensor.size(d), tensor.stride(d)});
    }
  }
  const bool nested = outer.size() > 1;
  if (outer.size() > 3 || (nested && row_count(tensor) > std::numeric_limits<uint32_t>::max())) return std::nullopt;
  outer.resize(3, {1, 0});

  Rows rows;
  rows.data = address_of(tensor);
  rows.storage_end = static_cast<const char*>(tensor.storage().data()) + tensor.storage().nbytes();
  rows.column_stride = tensor.size(-1) > 1 ? tensor.stride(-1) : 1;
  rows.inner_stride = outer[0].stride;
  rows.middle_stride = outer[1].stride;
  rows.outer_stride = outer[2].stride;
  rows.inner_size = nested ? static_cast<uint32_t>(outer[0].size) : 0;
  rows.middle_size = static_cast<uint32_t>(outer[1].size);
  const int64_t steps = tensor.size(-1) | rows.inner_stride | rows.middle_stride | rows.outer_stride;
  rows.vectorized = rows.column_stride == 1 && steps * tensor.element_size() % kVectorBytes == 0 &&
                    reinterpret_cast<uintptr_t>(rows.data) % kVectorBytes == 0;
  return rows;
}

GpuCall::GpuCall(const at::Tensor& on_device_of)
    : guard_(on_device_of.device()), stream_(current_stream(on_device_of.device().index())) {}

at::Tensor GpuCall::empty(at::IntArrayRef sizes, at::ScalarType dtype) const {
  return at::detail::empty_cuda(sizes, dtype, guard_.current_device(), std::nullopt);
}

at::Tensor GpuCall::empty_like(const at::Tensor& model) const { return empty(model.sizes(), model.scalar_type()); }

void* GpuCall::scratch(int64_t bytes) { return temporaries_.emplace_back(empty({bytes}, at::kByte)).data_ptr(); }

Rows GpuCall::rows(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  if (const std::optional<Rows> rows = as_rows(tensor)) return *rows;
  return as_rows(temporaries_.emplace_back(tensor.contiguous())).value();
}

ColumnSums GpuCall::column_sums(const at::Tensor& result, int row_splits) {
  if (!result.defined()) return {};
  ColumnSums sums{result.data_ptr(), dtype_of(result), result.numel(), nullptr, row_splits};
  if (row_splits > 0) sums.partials = static_cast<float*>(scratch(row_splits * sums.pitch() * size_of(DType::Float)));
  return sums;
}

}  // namespace fusekit
