// The launcher of the matrix-vector kernel, which takes any alignment and runs on any GPU.
#pragma once

#include "common/stream.h"
#include "gemm/problem.h"

namespace fusekit {

/// `problem` must be one that `suits_gemv`.
void launch_gemv(const GemmProblem& problem, const Stream& stream);

}  // namespace fusekit
