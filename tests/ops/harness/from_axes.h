// Test cases that follow from a workload alone, so that an op needs no file in specs/ to get the shared tests.
#pragma once

#include "harness/op.h"
#include "run/workload.h"

namespace fusekit::test {

/// `spec`, with each list of cases that `spec` leaves unset made from the workload's axes and options.
OpSpec with_cases_from_axes(OpSpec spec, const app::Workload& workload);

}  // namespace fusekit::test
