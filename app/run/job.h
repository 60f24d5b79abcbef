// One config's share of a run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "results/run_store.h"
#include "run/executor.h"
#include "run/run_command.h"
#include "run/runner.h"

namespace fusekit::app {

struct Job {
  std::string name;
  std::string config;  ///< as in results::Meta
  std::vector<config::Case> cases;
};

/// A job for each config that has a case left after --set and --filter. Throws ConfigError if there is none.
std::vector<Job> load_jobs(const RunOptions& options);

/// What a job has left to run.
struct Backlog {
  std::vector<CaseGroup> first_runs;
  std::vector<CaseGroup> retries;  ///< ended in an error or out of memory in the run that is being resumed
};

Backlog backlog_of(const Job& job, Timing timing, const results::RunStore& store);

/// Runs the groups into `store`. Returns kExitFine after the last, whatever their rows say; kExitInterrupted after
/// Ctrl-C; and kExitFailed if an error left the device unusable for the rest.
ExitStatus run_groups(Executor& executor, const Job& job, std::span<const CaseGroup> groups,
                      const RunSettings& settings, results::RunStore& store);

}  // namespace fusekit::app
