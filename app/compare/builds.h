// From the two sides of `fusekit compare` to the workers that stand for them.
#pragma once

#include <array>

#include "compare/command.h"
#include "run/worker/worker.h"

namespace fusekit::app {

/// The old side's, then the new side's. A side that is a revision is built first. Throws std::invalid_argument for a
/// side that is too old, is neither a folder nor a revision, or holds neither a driver nor a plug-in.
std::array<WorkerOptions, 2> find_builds(const CompareOptions& options);

}  // namespace fusekit::app
