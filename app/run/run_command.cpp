#include "run/run_command.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <ostream>
#include <sstream>

#include "config/config.h"
#include "log/log.h"
#include "log/printable.h"
#include "log/progress.h"
#include "results/render.h"
#include "results/run_store.h"
#include "run/build_info.h"
#include "run/executor.h"
#include "run/interrupt.h"
#include "run/job.h"
#include "run/plugins.h"
#include "run/runner.h"
#include "run/setup.h"

namespace fusekit::app {
namespace {

ExitStatus profile(Device& device, const std::vector<Job>& jobs) {
  bool all_ran = true;
  for (const Job& job : jobs) {
    for (const CaseGroup group : group_passes(job.cases)) {
      logging::info("profiling ", config::describe(group.front()));
      all_ran = profile_cases(device, find_workload(group.front().op), group) && all_ran;
    }
  }
  return all_ran ? kExitFine : kExitFailed;
}

class Run {
 public:
  /// Any job's store may refuse the call, so the constructor opens them all and changes no file.
  Run(Executor& executor, const std::vector<Job>& jobs, const RunOptions& options, std::ostream& out)
      : executor_(executor),
        jobs_(jobs),
        options_(options),
        out_(out),
        settings_(settings_for(executor.circumstances(), options)) {
    const std::string build = build_fingerprint(options.plugins);
    for (const Job& job : jobs)
      stores_.emplace_back(store_options(job, executor.circumstances(), options, settings_.timing, build));
  }

  ExitStatus all() {
    const InterruptWatch watch;
    for (results::RunStore& store : stores_) {
      if (!store.completed()) store.begin();
    }
    if (!options_.check_only) settings_.ceilings = executor_.ceilings(settings_.timing);

    // Retries go last, so that a case that always ruins the CUDA context does not keep --resume from the other cases.
    std::map<std::size_t, std::vector<CaseGroup>> retries;  // by job
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      Backlog backlog = backlog_of(jobs_[job], settings_.timing, stores_[job]);
      if (const ExitStatus stop = run(job, backlog.first_runs); stop != kExitFine) return stop;
      if (backlog.retries.empty()) {
        conclude(stores_[job]);
      } else {
        retries[job] = std::move(backlog.retries);
      }
    }
    for (const auto& [job, groups] : retries) {
      // A retry that an unusable device prevents keeps its earlier rows.
      if (run(job, groups) == kExitInterrupted) return kExitInterrupted;
      conclude(stores_[job]);
    }
    return failed_ ? kExitFailed : kExitFine;
  }

 private:
  using Clock = std::chrono::steady_clock;

  ExitStatus run(std::size_t job, std::span<const CaseGroup> groups) {
    start_ = Clock::now();
    return run_groups(executor_, jobs_[job], groups, settings_, stores_[job]);
  }

  /// Saves and prints a job's table, and logs the job's last line.
  void conclude(results::RunStore& store) {
    const results::Table table = store.completed() ? *store.completed() : store.finish(settings_.ceilings);
    const std::string& name = table.meta.name;
    if (store.completed())
      logging::info(name, ": this build has already finished these cases, so they are not run again");
    out_ << results::to_text(table, options_.color) << std::flush;

    const bool timed_nothing = store.set_aside() && !options_.check_only;
    if (timed_nothing) logging::error(name, ": no candidate was timed, so the earlier table stays");
    const std::size_t failures = results::count_failures(table.rows);
    const auto out_of_memory = std::ranges::count(table.rows, results::Status::kOutOfMemory, &results::Row::status);
    logging::info(name, ": ", table.rows.size(), " rows, ", failures, " failed, ",
                  out_of_memory == 0 ? "" : std::to_string(out_of_memory) + " out of memory, ", "in ",
                  logging::format_duration(std::chrono::round<std::chrono::seconds>(Clock::now() - start_)), "; see ",
                  store.table_path().string(), ", .csv and .md");
    failed_ = failed_ || failures > 0 || timed_nothing;
  }

  Executor& executor_;
  const std::vector<Job>& jobs_;
  const RunOptions& options_;
  std::ostream& out_;
  RunSettings settings_;
  std::deque<results::RunStore> stores_;  // one for each job
  Clock::time_point start_;
  bool failed_ = false;
};

}  // namespace

ExitStatus run_command(const RunOptions& options, std::ostream& out) {
  load_plugins(options.plugins);
  const std::vector<Job> jobs = load_jobs(options);
  if (options.dry_run) {
    for (const Job& job : jobs) {
      for (const config::Case& item : job.cases) out << logging::printable(config::describe(item)) << '\n';
      logging::info(job.name, ": ", job.cases.size(), " cases");
    }
    return kExitFine;
  }

  if (options.profile) {
    const std::unique_ptr<Device> device = open_device(options.device);
    announce_device(circumstances_of(device->info()), options);
    return profile(*device, jobs);
  }
  const std::unique_ptr<Executor> executor = make_executor(options);
  announce_device(executor->circumstances(), options);
  return Run(*executor, jobs, options, out).all();
}

std::string folder_name(const std::string& device_name) {
  std::string plain;
  for (const unsigned char c : device_name) plain += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';

  // The model is the words up to the first with a digit, without the brands.
  std::string name;
  std::istringstream words(plain);
  for (std::string word; name.find_first_of("0123456789") == std::string::npos && words >> word;) {
    if (word != "nvidia" && word != "geforce" && word != "tesla") name += word;
  }
  return name.empty() ? "gpu" : name;
}

}  // namespace fusekit::app
