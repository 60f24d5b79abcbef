#include "run/run_command.h"

#include <torch/version.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cmath>
#include <memory>
#include <ostream>
#include <set>
#include <sstream>

#include "config/config.h"
#include "log/log.h"
#include "log/progress.h"
#include "results/render.h"
#include "results/run_store.h"
#include "run/build_info.h"
#include "run/ceilings.h"
#include "run/inputs.h"
#include "run/interrupt.h"
#include "run/runner.h"

namespace fusekit::app {
namespace {

/// One config's share of a run.
struct Job {
  std::string name;
  std::vector<config::Case> cases;
  std::string fingerprint = {};
  std::unique_ptr<results::RunStore> store = nullptr;
};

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
    if (!cases.empty()) jobs.push_back({config.name, std::move(cases)});
  }
  if (jobs.empty()) {
    throw config::ConfigError(options.filter.empty() ? "there is no case to run"
                                                     : "--filter: no case matches '" + options.filter + "'");
  }
  return jobs;
}

std::string describe(std::span<const config::Case> cases) {
  std::string text;
  for (const config::Case& item : cases) text += config::describe(item) + '\n';
  return text;
}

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
  Run(Device& device, const RunOptions& options) : device_(device), options_(options) {
    const bool gpu = device.info().torch.is_cuda();
    settings_.timing = options.timing.value_or(gpu ? Timing::kGraph : Timing::kHost);
    settings_.check_only = options.check_only;
    if (!gpu && settings_.timing != Timing::kHost) {
      throw std::invalid_argument("--timing " + to_string(settings_.timing) + " needs a GPU; the CPU has host timing");
    }
  }

  ExitStatus all(std::vector<Job>& jobs, std::ostream& out) {
    const std::string build = build_fingerprint();
    for (Job& job : jobs) open_store(job, build);
    const InterruptWatch watch;
    if (!options_.check_only) settings_.ceilings = measure_ceilings(device_, settings_.timing);

    bool failed = false;
    for (Job& job : jobs) {
      const auto start = std::chrono::steady_clock::now();
      std::optional<results::Table> table = job.store->completed();
      if (table) {
        logging::info(job.name, ": this build has already finished these cases, so they are not run again");
      } else {
        if (const ExitStatus stop = fill_store(job); stop != kExitFine) return stop;
        table = job.store->finish(meta(job));
      }
      out << results::to_text(*table, options_.color) << std::flush;

      const auto failures = std::ranges::count_if(table->rows, results::is_failure, &results::Row::status);
      const auto elapsed = std::chrono::round<std::chrono::seconds>(std::chrono::steady_clock::now() - start);
      logging::info(job.name, ": ", table->rows.size(), " rows, ", failures, " failed, in ",
                    logging::format_duration(elapsed), "; see ", job.store->path(".json").string(), ", .csv and .md");
      failed = failed || failures > 0;
    }
    return failed ? kExitFailed : kExitFine;
  }

 private:
  void open_store(Job& job, const std::string& build) const {
    constexpr std::size_t kTypicalProviders = 3;
    const std::string& device = device_.info().name;
    const std::string mode = options_.check_only ? "check" : to_string(settings_.timing);
    job.fingerprint = results::fingerprint({build, device, mode, describe(job.cases)});
    job.store = std::make_unique<results::RunStore>(results::StoreOptions{
        .folder = options_.out.empty() ? std::filesystem::path("results") / folder_name(device) : options_.out,
        .name = job.name,
        .fingerprint = job.fingerprint,
        .partial = options_.check_only || !options_.filter.empty() || !options_.assignments.empty(),
        .resume = options_.resume,
        .expected_rows = kTypicalProviders * job.cases.size()});
  }

  /// Returns kExitFine if it got through all cases, failed or not.
  ExitStatus fill_store(Job& job) {
    const std::vector<CaseGroup> groups = group_passes(job.cases);
    if (job.store->restorable() > 0) {
      logging::info(job.name, ": resuming after ", job.store->restorable(), " of ", groups.size(), " cases");
    }
    logging::Progress progress(job.name, groups.size());
    for (const CaseGroup group : groups) {
      const std::string id = describe(group);
      if (job.store->restore(id)) {
        progress.skip();
        continue;
      }
      if (InterruptWatch::raised()) {
        logging::warn("interrupted; the finished cases are kept, and --resume goes on from them");
        return kExitInterrupted;
      }
      progress.begin(config::describe(group.front()));
      job.store->record(id, run_and_log(group));
      progress.advance();
      if (!device_.usable()) {
        logging::error("the GPU needs a new process after that error; --resume goes on with the next case");
        return kExitFailed;
      }
    }
    return kExitFine;
  }

  std::vector<results::Row> run_and_log(CaseGroup group) {
    std::vector<results::Row> rows;
    const double us = wall_us([&] { rows = run_cases(device_, find_workload(group.front().op), group, settings_); });
    logging::debug(config::describe(group.front()), ": ", rows.size(), " rows in ", std::lround(us / 1e3), " ms");
    for (const results::Row& row : rows) {
      if (row.status == results::Status::kOk) continue;
      logging::write(results::is_failure(row.status) ? logging::Level::kError : logging::Level::kWarning,
                     results::describe_case(row) + ", " + row.provider + ": " + row.reason);
    }
    return rows;
  }

  [[nodiscard]] results::Meta meta(const Job& job) const {
    const DeviceInfo& info = device_.info();
    return {.name = job.name,
            .commit = kBuildCommit,
            .dirty = kBuildDirty,
            .device = info.name,
            .driver_version = info.driver_version,
            .cuda_version = info.cuda_version,
            .libtorch_version = TORCH_VERSION,
            .seed = kSeed,
            .distribution = kDistribution,
            .ceilings = settings_.ceilings,
            .fingerprint = job.fingerprint,
            .extra = {{"cache_bytes", info.cache_bytes}, {"memory_bytes", info.memory_bytes}}};
  }

  Device& device_;
  const RunOptions& options_;
  RunSettings settings_;
};

}  // namespace

ExitStatus run_command(const RunOptions& options, std::ostream& out) {
  std::vector<Job> jobs = load_jobs(options);
  if (options.dry_run) {
    for (const Job& job : jobs) {
      out << describe(job.cases);
      logging::info(job.name, ": ", job.cases.size(), " cases");
    }
    return kExitFine;
  }

  const std::unique_ptr<Device> device = open_device(options.device);
  if (device->info().torch.is_cuda()) {
    logging::info("running on ", device->info().name);
  } else {
    logging::warn(options.device.empty() ? "no GPU is available, so " : "",
                  "running on the CPU path: these are not the times of fusekit's kernels");
  }
  return options.profile ? profile(*device, jobs) : Run(*device, options).all(jobs, out);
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
