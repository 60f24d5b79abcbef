#include "diff/judge.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "results/statistics.h"
#include "results/text.h"

namespace fusekit::diff {
namespace {

using results::Status;

constexpr double kSignificance = 0.01;
constexpr std::size_t kFewestSamples = 5;  // with fewer on both sides, no ranking reaches kSignificance
constexpr double kErrorGrowth = 2;
constexpr double kMostFromThrottling = 1.25;

// The largest error that is ordinary rounding, however small the old error was: half the unit roundoff of the 16-bit
// types, and room for another order of summation in fp32.
double harmless_error(const std::string& dtype) {
  if (dtype == "bf16") return 0x1p-9;
  if (dtype == "fp16") return 0x1p-12;
  return 1e-6;
}

void add_note(Change& change, const std::string& note) { change.note.append(change.note.empty() ? "" : "; ") += note; }

// Judges everything but speed. The verdict stays kSkipped where both rows are ok.
Change judge_outcome(const Side& old_side, const Side& new_side) {
  const Row& before = old_side.row;
  const Row& after = new_side.row;
  Change change;
  change.before = &before;
  change.after = &after;
  if (new_side.fails && (after.ours() || !old_side.fails)) {
    change.verdict = Verdict::kFailed;
  } else if (before.timed() && after.status != Status::kOk) {
    change.verdict = Verdict::kLost;
  } else if (old_side.fails && after.status == Status::kOk) {
    change.verdict = Verdict::kFixed;
  }

  if (after.status != Status::kOk) {
    change.note = (before.status == after.status ? "still " : "now ") + describe_status(after);
  } else if (before.status != Status::kOk) {
    change.note = "was " + describe_status(before);
  } else if (before.error && after.error > std::max(kErrorGrowth * *before.error, harmless_error(after.dtype))) {
    change.less_accurate = true;
    change.note = "error " + results::format_error(before.error) + " to " + results::format_error(after.error);
  } else if (!before.timed() || !after.timed()) {
    change.note = "not timed";
  }
  return change;
}

void judge_speed(Change& change, double slowdown, std::span<const double> old_costs, std::span<const double> new_costs,
                 double threshold_percent) {
  const Row& before = *change.before;
  const Row& after = *change.after;
  change.slowdown = slowdown;
  change.verdict = Verdict::kSame;
  const double ratio = std::max(slowdown, 1 / slowdown);
  if (ratio <= 1 + threshold_percent / 100) return;

  const bool slower = slowdown > 1;
  change.p_value = results::rank_test(old_costs, new_costs);
  change.verdict = Verdict::kUnclear;
  if (change.p_value >= kSignificance) {
    const bool few = std::min(old_costs.size(), new_costs.size()) < kFewestSamples;
    add_note(change, few ? "too few samples" : "samples overlap");
  } else if (before.throttled != after.throttled && after.throttled == slower && ratio <= kMostFromThrottling) {
    add_note(change, slower ? "only the new run was throttled" : "only the old run was throttled");
  } else {
    change.verdict = slower ? Verdict::kSlower : Verdict::kFaster;
  }
  if (before.warm != after.warm) add_note(change, after.warm ? "now warm" : "no longer warm");
  if (before.path != after.path) add_note(change, "path " + before.path + " to " + after.path);
}

// Providers take turns, so samples of one index saw the same clock. Dividing them brings in the baseline's noise too.
std::vector<double> relative_costs(const Row& row, const Row& baseline) {
  std::vector<double> costs = row.samples_us;
  const bool paired = costs.size() == baseline.samples_us.size();
  for (std::size_t i = 0; i < costs.size(); ++i) {
    costs[i] /= paired && baseline.samples_us[i] > 0 ? baseline.samples_us[i] : baseline.time_us();
  }
  return costs;
}

void judge_times(Change& change, const Side& before, const Side& after, double threshold_percent) {
  if (before.row.timed()) change.old_value = before.row.time_us();
  if (after.row.timed()) change.new_value = after.row.time_us();
  if (!before.row.timed() || !after.row.timed()) return;
  judge_speed(change, after.row.time_us() / before.row.time_us(), before.row.samples_us, after.row.samples_us,
              threshold_percent);
}

void judge_speedups(Change& change, const Side& before, const Side& after, double threshold_percent) {
  if (!before.row.timed() || !after.row.timed()) return;
  if (before.baseline == nullptr) {
    add_note(change, "no baseline was timed on both sides");
    return;
  }
  const double old_speedup = before.baseline->time_us() / before.row.time_us();
  const double new_speedup = after.baseline->time_us() / after.row.time_us();
  change.old_value = old_speedup;
  change.new_value = new_speedup;
  judge_speed(change, old_speedup / new_speedup, relative_costs(before.row, *before.baseline),
              relative_costs(after.row, *after.baseline), threshold_percent);
  if (change.verdict != Verdict::kSame) add_note(change, "over " + before.baseline->provider);
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::array kNames = {"failed", "lost", "slower", "unclear", "same", "faster", "fixed", "skipped"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Change judge(const Side& before, const Side& after, const Options& options) {
  Change change = judge_outcome(before, after);
  if (options.relative) {
    judge_speedups(change, before, after, options.threshold_percent);
  } else {
    judge_times(change, before, after, options.threshold_percent);
  }
  return change;
}

}  // namespace fusekit::diff
