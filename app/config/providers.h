// A benchmark's `providers`: dispatcher ops that run beside the workload's own providers.
#pragma once

#include <vector>

#include "config/cursor.h"
#include "config/op_spec.h"

namespace fusekit::config {

/// Checks the entries' form. Whether the dispatcher has the ops is for the run to find out.
std::vector<NamedOp> read_providers(const Cursor& object);

}  // namespace fusekit::config
