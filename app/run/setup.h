// What `run` and `compare` work out from their flags and the device, before any case runs.
#pragma once

#include <string>

#include "results/run_store.h"
#include "run/job.h"

namespace fusekit::app {

/// Logs where the cases will run.
void announce_device(const results::Meta& meta, const RunOptions& options);

/// Throws std::invalid_argument for a timing mode that the device lacks.
RunSettings settings_for(const results::Meta& meta, const RunOptions& options);

/// `meta` is from `circumstances_of`, and `build` tells one build from another for --resume.
results::StoreOptions store_options(const Job& job, results::Meta meta, const RunOptions& options, Timing timing,
                                    const std::string& build);

}  // namespace fusekit::app
