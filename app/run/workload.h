// The registry of ops that the driver can run. Each file in app/workloads/ registers its own ops.
#pragma once

#include <functional>
#include <string>

#include "run/op_specs.h"
#include "run/problem.h"

namespace fusekit::app {

struct Workload {
  config::OpSpec spec;

  /// Describes a case for a device. The case's pass plays no part.
  std::function<Problem(const config::Case&, c10::Device)> problem;
};

/// A constant of this type at namespace scope registers a workload before main starts.
struct RegisterWorkload {
  explicit RegisterWorkload(Workload workload);
};

/// Throws std::out_of_range for an unknown op.
const Workload& find_workload(const std::string& op);

}  // namespace fusekit::app
