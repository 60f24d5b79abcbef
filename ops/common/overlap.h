// Whether two tensors share memory.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit {

enum class Overlap { None, Same, Partial };

/// ATen's own test gives up on strided views. This test tells the interleaved slices of one buffer, such as q and k,
/// from slices that do share elements. Strides so tangled that the search runs long count as partial overlap.
Overlap overlap(const at::Tensor& a, const at::Tensor& b);

/// Whether two elements of `tensor` have the same address.
bool overlaps_itself(const at::Tensor& tensor);

}  // namespace fusekit
