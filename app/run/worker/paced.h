// A worker's half of `fusekit compare`: the requests from `enter` to `leave`.
#pragma once

#include "run/worker/protocol.h"

namespace fusekit::app {

/// Checks the case's candidates, and serves samples of them until `leave`. The case may come from another build: there
/// are no rows if this build lacks its op or one of its options.
std::vector<results::Row> run_paced(const Channel& channel, Device& device, config::Case item, RunSettings settings);

}  // namespace fusekit::app
