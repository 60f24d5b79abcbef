// Launchers of the element-wise kernels around a product. They run on any GPU.
#pragma once

#include "common/stream.h"
#include "gemm/problem.h"

namespace fusekit {

/// Applies `problem`'s epilogue to `sums`, the contiguous fp32 value of its a @ b, which may be its output itself.
void launch_epilogue(const float* sums, const GemmProblem& problem, const Stream& stream);

/// Copies an fp32 matrix whose rows TMA could fetch into one whose columns it can.
void launch_relayout(const Matrix& source, const Matrix& target, const Stream& stream);

}  // namespace fusekit
