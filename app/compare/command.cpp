#include "compare/command.h"

#include <algorithm>
#include <deque>

#include "compare/builds.h"
#include "compare/duel.h"
#include "compare/rounds.h"
#include "config/config.h"
#include "log/log.h"
#include "log/progress.h"
#include "results/group.h"
#include "results/statistics.h"
#include "run/setup.h"

namespace fusekit::app {
namespace {

using results::Row;

const Row* row_of_provider(const std::vector<Row>& rows, const std::string& provider) {
  const auto found = std::ranges::find(rows, provider, &Row::provider);
  return found == rows.end() ? nullptr : &*found;
}

/// The duels on one case, each between new processes.
struct Trials {
  std::size_t job;
  const config::Case* item;
  std::vector<Duel> duels = {};

  /// The provider's slowdown in each duel, up to the first duel that lacks a time on either side.
  [[nodiscard]] std::vector<double> slowdowns(const std::string& provider) const {
    std::vector<double> found;
    for (const auto& [old_rows, new_rows] : duels) {
      const Row* before = row_of_provider(old_rows, provider);
      const Row* after = row_of_provider(new_rows, provider);
      if (before == nullptr || after == nullptr || !before->timed() || !after->timed()) break;
      found.push_back(results::median(results::paired_ratios(before->samples_us, after->samples_us)));
    }
    return found;
  }

  [[nodiscard]] bool is_open(double threshold_percent) const {
    return duels.empty() || std::ranges::any_of(duels.front().new_rows, [&](const Row& row) {
             const std::vector<double> found = slowdowns(row.provider);
             return found.size() == duels.size() && needs_another_trial(found, threshold_percent);
           });
  }

  /// Each provider's rows from the duel that decides. A duel in which the provider failed always does.
  void append_rows(std::vector<Row>& old_rows, std::vector<Row>& new_rows) const {
    std::vector<std::string> providers;
    for (const Duel& one : duels) {
      for (const Row& row : one.new_rows) results::add_once(providers, row.provider);
      for (const Row& row : one.old_rows) results::add_once(providers, row.provider);
    }
    for (const std::string& provider : providers) {
      const std::vector<double> found = slowdowns(provider);
      const Duel& deciding = duels[found.size() < duels.size() ? found.size() : deciding_trial(found)];
      if (const Row* row = row_of_provider(deciding.old_rows, provider)) old_rows.push_back(*row);
      if (const Row* row = row_of_provider(deciding.new_rows, provider)) new_rows.push_back(*row);
    }
  }
};

/// The new side reads the configs, since the old side may lack an op.
std::vector<Job> ask_for_jobs(Worker& worker, const RunOptions& options) {
  const Message configs(options.configs.begin(), options.configs.end());
  const Message reply = worker.ask({"jobs", options.filter, pack(configs), pack(options.assignments)});
  std::vector<Job> jobs;
  for (const std::string& field : std::span(reply).subspan(1)) jobs.push_back(decode_job(field));
  return jobs;
}

/// One side's tables, and the files that they go to.
struct SideTables {
  SideTables(const std::vector<Job>& jobs, const results::Meta& meta, RunOptions options, Timing timing,
             const char* name) {
    const bool is_stored = !options.out.empty();
    options.out /= name;
    for (const Job& job : jobs) {
      const results::StoreOptions store = store_options(job, meta, options, timing, name);
      tables.push_back({{store.meta, {}}, {}});
      if (is_stored) stores.emplace_back(store);
    }
  }

  void save() {
    for (std::size_t job = 0; job < stores.size(); ++job) {
      stores[job].begin();
      stores[job].record(tables[job].table.rows);
      stores[job].finish({});
    }
  }

  std::vector<results::ConfigTables> tables;  // one for each job
  std::deque<results::RunStore> stores;
};

using Workers = std::array<std::optional<Worker>, 2>;

void restart(Workers& workers, const std::array<WorkerOptions, 2>& builds) {
  for (std::size_t side = 0; side < workers.size(); ++side) workers[side].emplace(builds[side]);
}

void hold_trials(std::vector<Trials>& cases, const std::array<WorkerOptions, 2>& builds, Workers& workers,
                 Timing timing, double threshold_percent) {
  for (int trial = 0;; ++trial) {
    std::vector<Trials*> open;
    for (Trials& one : cases) {
      if (one.is_open(threshold_percent)) open.push_back(&one);
    }
    if (open.empty()) return;
    if (trial > 0) restart(workers, builds);
    logging::Progress progress(trial == 0 ? "comparing" : "confirming", open.size());
    for (Trials* one : open) {
      progress.begin(config::describe(*one->item));
      const double us =
          wall_us([&] { one->duels.push_back(duel(*workers[0], *workers[1], *one->item, timing, trial % 2 == 1)); });
      logging::debug(config::describe(*one->item), ": trial ", trial + 1, " in ", std::lround(us / 1e3), " ms");
      progress.advance();
    }
  }
}

}  // namespace

int compare_command(const CompareOptions& options, std::ostream& out) {
  for (const std::filesystem::path& file : options.run.configs) {
    if (!std::filesystem::exists(file)) throw std::invalid_argument(file.string() + ": there is no such config");
  }
  const std::array<WorkerOptions, 2> builds = find_builds(options);
  Workers workers;
  restart(workers, builds);
  const results::Meta old_meta = workers[0]->circumstances();
  const results::Meta new_meta = workers[1]->circumstances();
  if (old_meta.device != new_meta.device) {
    throw std::invalid_argument("the old build runs on " + old_meta.device + ", and the new one on " + new_meta.device);
  }
  announce_device(new_meta, options.run);
  const Timing timing = settings_for(new_meta, options.run).timing;
  const std::vector<Job> jobs = ask_for_jobs(*workers[1], options.run);
  SideTables before(jobs, old_meta, options.run, timing, "old");
  SideTables after(jobs, new_meta, options.run, timing, "new");

  std::vector<Trials> cases;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    for (const config::Case& item : jobs[job].cases) cases.push_back({job, &item});
  }
  hold_trials(cases, builds, workers, timing, options.verdicts.threshold_percent);
  for (const Trials& one : cases) one.append_rows(before.tables[one.job].table.rows, after.tables[one.job].table.rows);
  before.save();
  after.save();
  return diff::print_comparison(before.tables, after.tables, options.verdicts, out);
}

}  // namespace fusekit::app
