// Takes cases from their description to their rows: check, then time.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "config/op_spec.h"
#include "results/table.h"
#include "run/device.h"
#include "run/outcome.h"
#include "run/pacer.h"
#include "run/workload.h"

namespace fusekit::app {

/// Cases that differ only in the pass, and so share one set of inputs and one check.
using CaseGroup = std::span<const config::Case>;

std::vector<CaseGroup> group_passes(std::span<const config::Case> cases);

/// A row that has only the fields that describe the case.
results::Row blank_row(const config::Case& item, Timing timing);

struct RunSettings {
  Timing timing = Timing::kHost;
  bool check_only = false;
  results::Ceilings ceilings = {};

  /// The providers that have crashed or hung on this case, each with the reason for its rows. They are not called
  /// again. An empty name stands for all providers.
  std::map<std::string, std::string> casualties = {};

  /// If set, only the candidates run, and the pacer takes their samples, once for each pass.
  Pacer pacer = {};
};

/// A row for each pass and provider. Whatever goes wrong is a row's status, not an exception.
std::vector<results::Row> run_cases(Device& device, const Workload& workload, CaseGroup cases,
                                    const RunSettings& settings);

/// The rows of cases that cannot even be described, and so have no providers: one candidate stands for them all.
std::vector<results::Row> stand_in_rows(CaseGroup cases, Timing timing, const Outcome& outcome);

/// Runs each pass of each provider once, after a warm-up, inside two profiler ranges: the provider's name and the
/// case's description. Logs what fails, and returns whether all ran.
bool profile_cases(Device& device, const Workload& workload, CaseGroup cases);

}  // namespace fusekit::app
