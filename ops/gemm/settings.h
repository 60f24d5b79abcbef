// LibTorch's switches for GEMMs, which fusekit's GEMMs obey as ATen's do.
#pragma once

#include "common/dtype.h"

namespace fusekit {

/// The TF32 switch is on, and neither at::NoTF32Guard nor NVIDIA_TF32_OVERRIDE=0 overrides it.
bool tf32_enabled();

/// False after `allow_bf16_reduced_precision_reduction = (False, False)`, or its fp16 twin. A row's bits must then not
/// depend on its batch.
bool split_k_allowed(DType dtype);

/// The number of SMs that GEMMs must leave to other kernels, such as NCCL's.
int sm_carveout();

}  // namespace fusekit
