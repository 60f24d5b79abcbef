// The launcher of the kernel that applies an epilogue by itself: after cuBLAS, or after split-K through a workspace.
// The kernel runs on any GPU.
#pragma once

#include "common/stream.h"
#include "gemm/problem.h"

namespace fusekit {

/// Applies `problem`'s epilogue to `product`, whose one slice may be output 0 itself.
void launch_epilogue(const Partials& product, const GemmProblem& problem, const Stream& stream);

}  // namespace fusekit
