#pragma once

#include "gemm/plan.h"

namespace fusekit {

/// How long a plan takes, in SM clock cycles. Only the order of the estimates matters.
double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device);

}  // namespace fusekit
