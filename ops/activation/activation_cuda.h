// The activations' backward for other ops' GPU code, without a dispatch.
#pragma once

#include <ATen/core/Tensor.h>

#include "common/stream.h"

namespace fusekit {

class GpuCall;

at::Tensor column_sums(GpuCall& call, const at::Tensor& grad, Prior prior);

}  // namespace fusekit
