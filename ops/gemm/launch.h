// The launcher of the Hopper GEMM kernels.
#pragma once

#include "common/stream.h"
#include "gemm/plan.h"

namespace fusekit {

/// The SMs of the stream's context. Asks the driver once for each context.
const GemmDevice& gemm_device(const Stream& stream);

/// `workspace` is for a plan that has slices; see `workspace_layout`.
void launch_gemm(const GemmProblem& problem, const GemmPlan& plan, PdlDependency dependency, const Stream& stream,
                 float* workspace = nullptr);

}  // namespace fusekit
