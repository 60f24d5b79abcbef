// The bridge from tensors to launchers, for the *_cuda.cpp files.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/SmallVector.h>

#include <optional>

#include "common/column_sums.h"
#include "common/dtype.h"
#include "common/rows.h"
#include "common/stream.h"

namespace fusekit {

DType dtype_of(const at::Tensor& tensor);

/// A tensor's address. Unlike `data_ptr`, this function does not copy a lazily cloned tensor. A kernel may write
/// through the address only to a new tensor, or to a tensor that has passed `Checks::writable`.
void* address_of(const at::Tensor& tensor);

/// Whether `tensor` is contiguous from a 16-byte boundary.
bool is_dense_and_aligned(const at::Tensor& tensor);

/// `tensor` itself if it `is_dense_and_aligned` or undefined, and otherwise such a copy.
at::Tensor dense_and_aligned(const at::Tensor& tensor);

/// The number of rows of the last dimension; right for an empty last dimension too.
int64_t row_count(const at::Tensor& tensor);

/// The tensor as rows, or nothing if its outer dimensions do not fold into the three that `Rows` has.
std::optional<Rows> as_rows(const at::Tensor& tensor);

/// One op's work on a GPU: selects the device, finds the stream, and keeps temporaries until the launches are queued.
class GpuCall {
 public:
  explicit GpuCall(const at::Tensor& on_device_of);

  [[nodiscard]] const Stream& stream() const { return stream_; }
  [[nodiscard]] const DeviceInfo& device() const { return stream_.device; }

  /// A contiguous tensor from LibTorch's allocator, without the cost of a dispatch.
  [[nodiscard]] at::Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype) const;
  [[nodiscard]] at::Tensor empty_like(const at::Tensor& model) const;

  /// Uninitialised memory that lasts as long as this call.
  void* scratch(int64_t bytes);

  /// An input's rows. The input is copied only if `as_rows` cannot describe it. An undefined tensor gives null rows.
  Rows rows(const at::Tensor& tensor);

  /// Room for `row_splits` partial sums of each element of `result`, which may be undefined.
  /// With 0 row splits, the kernel writes `result` itself.
  ColumnSums column_sums(const at::Tensor& result, int row_splits);

 private:
  c10::cuda::CUDAGuard guard_;
  Stream stream_;
  c10::SmallVector<at::Tensor, 2> temporaries_;
};

}  // namespace fusekit
