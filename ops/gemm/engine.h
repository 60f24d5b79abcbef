// The launcher of the Hopper GEMM engine.
#pragma once

#include "common/stream.h"
#include "gemm/plan.h"

namespace fusekit {

/// Asks the driver once for each device, which must be current.
const GemmDevice& gemm_device(const DeviceInfo& device);

void launch_gemm(const GemmProblem& problem, const GemmPlan& plan, Prior prior, const Stream& stream);

}  // namespace fusekit
