// Guests: the providers that a config or a plug-in adds to a workload.
#pragma once

#include <span>
#include <string>

#include "run/workload.h"

namespace fusekit::app {

/// The workload's problem, with the guests in front of its own providers, so that a table's figures are a guest's.
/// Throws config::ConfigError for a guest that does not fit or has a name that is taken.
Problem problem_with_guests(const Workload& workload, const config::Case& item, c10::Device device);

/// Throws that ConfigError before anything runs, and warns of a guest that will miss a backward pass.
void vet_guests(std::span<const config::Case> cases, const std::string& config_file);

}  // namespace fusekit::app
