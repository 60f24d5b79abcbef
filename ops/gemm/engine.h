// The launcher of the Hopper GEMM engine.
#pragma once

#include "common/stream.h"
#include "gemm/plan.h"

namespace fusekit {

/// All SMs of the stream's context. Asks the driver once for each context.
const GemmDevice& gemm_device(const Stream& stream);

void launch_gemm(const GemmProblem& problem, const GemmPlan& plan, Prior prior, const Stream& stream);

}  // namespace fusekit
