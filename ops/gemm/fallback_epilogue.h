// The launcher of the kernel that applies an epilogue after cuBLAS. The kernel runs on any GPU.
#pragma once

#include "common/stream.h"
#include "gemm/problem.h"

namespace fusekit {

/// Applies `problem`'s epilogue to `product`, the contiguous fp32 value of a @ b, which may be output 0 itself.
void launch_fallback_epilogue(const float* product, const GemmProblem& problem, const Stream& stream);

}  // namespace fusekit
