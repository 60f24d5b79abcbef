// Estimates of how long a product takes, in SM clock cycles. Only their order matters.
#pragma once

#include "gemm/plan.h"

namespace fusekit {

/// `plan` needs its grid, but not yet its shared memory.
double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device);

/// A bound below the estimate, at a fraction of its cost.
double least_cycles(int k_steps, const GemmChoice& choice);

}  // namespace fusekit
