#include "run/job.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "config/config.h"
#include "log/log.h"
#include "log/progress.h"
#include "run/guests.h"
#include "run/interrupt.h"

namespace fusekit::app {
namespace {

using results::CaseState;

/// Tells two configs of one name apart, and is the same in every checkout.
std::string folder_and_file(const std::filesystem::path& file) {
  const std::filesystem::path whole = std::filesystem::absolute(file).lexically_normal();
  return whole.parent_path().filename() / whole.filename();
}

/// The passes of a group run together, so the group is as far along as its least finished pass.
CaseState state_of(CaseGroup group, Timing timing, const results::RunStore& store) {
  CaseState least = CaseState::kDone;
  for (const config::Case& item : group) least = std::min(least, store.state(blank_row(item, timing)));
  return least;
}

std::vector<results::Row> run_and_log(Executor& executor, CaseGroup group, const RunSettings& settings) {
  std::vector<results::Row> rows;
  const double us = wall_us([&] { rows = executor.run(group, settings); });
  logging::debug(config::describe(group.front()), ": ", rows.size(), " rows in ", std::lround(us / 1e3), " ms");
  for (const results::CaseRows& one : results::group_by_case(rows)) {
    for (const results::Row* row : one) {
      if (row->status == results::Status::kOk) continue;
      const bool fails = results::fails(*row, one);
      const bool for_memory = fails && row->status == results::Status::kOutOfMemory;
      logging::write(fails ? logging::Level::kError : logging::Level::kWarning,
                     results::describe_case(*row) + ", " + row->provider + ": " + row->reason +
                         (for_memory ? ", though a baseline can run this case" : ""));
    }
  }
  return rows;
}

}  // namespace

std::vector<Job> load_jobs(const RunOptions& options) {
  const std::vector<config::OpSpec> ops = op_specs();
  std::vector<config::Config> configs;
  std::set<std::string> names;
  for (const auto& file : options.configs) {
    configs.push_back(config::load_config(file, ops));
    if (!names.insert(configs.back().name).second) {
      throw config::ConfigError(file.string() + ": another config of this run is also named '" + configs.back().name +
                                "', so both would write the same files");
    }
  }
  for (const std::string& assignment : options.assignments) config::apply_set(configs, assignment);

  std::vector<Job> jobs;
  for (const config::Config& config : configs) {
    std::vector<config::Case> cases = config::expand(config);
    config::apply_filter(cases, options.filter);
    vet_guests(cases, config.file);
    if (!cases.empty()) jobs.push_back({config.name, folder_and_file(config.file), std::move(cases)});
  }
  if (jobs.empty()) {
    throw config::ConfigError(options.filter.empty() ? "there is no case to run"
                                                     : "--filter: no case matches '" + options.filter + "'");
  }
  return jobs;
}

Backlog backlog_of(const Job& job, Timing timing, const results::RunStore& store) {
  Backlog backlog;
  const std::vector<CaseGroup> groups = group_passes(job.cases);
  for (const CaseGroup group : groups) {
    const CaseState state = state_of(group, timing, store);
    if (state == CaseState::kNotRun) backlog.first_runs.push_back(group);
    if (state == CaseState::kWorthRetrying) backlog.retries.push_back(group);
  }
  if (const std::size_t done = groups.size() - backlog.first_runs.size() - backlog.retries.size(); done > 0) {
    logging::info(job.name, ": resuming after ", done, " of ", groups.size(), " cases");
  }
  return backlog;
}

ExitStatus run_groups(Executor& executor, const Job& job, std::span<const CaseGroup> groups,
                      const RunSettings& settings, results::RunStore& store) {
  logging::Progress progress(job.name, groups.size());
  for (const CaseGroup group : groups) {
    if (InterruptWatch::raised()) {
      logging::warn("interrupted; the finished cases are kept, and --resume goes on from them");
      return kExitInterrupted;
    }
    if (!executor.usable()) {
      logging::error("the GPU needs a new process after that error; --resume goes on with the next case");
      return kExitFailed;
    }
    progress.begin(config::describe(group.front()));
    store.record(run_and_log(executor, group, settings));
    progress.advance();
  }
  return kExitFine;
}

}  // namespace fusekit::app
