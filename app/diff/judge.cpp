#include "diff/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "diff/drift.h"
#include "results/statistics.h"
#include "results/text.h"

namespace fusekit::diff {
namespace {

using results::Status;

constexpr double kSignificance = 0.01;
constexpr std::size_t kFewestSamples = 5;  // with fewer on both sides, no ranking reaches kSignificance
constexpr double kErrorGrowth = 2;
constexpr double kLeastOwnChange = 1.01;  // that a row's own times must show before a change over its baselines counts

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
  if (new_side.fails && (after.is_candidate() || !old_side.fails)) {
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

// What a verdict on speed rests on.
struct Evidence {
  double slowdown;
  std::vector<double> old_costs;  // the samples, each perhaps over the baselines' samples of its round
  std::vector<double> new_costs;
  std::string doubt;  // why a change that passes the rank test is still unclear; usually empty
  bool paired = false;
};

void judge_speed(Change& change, const Evidence& evidence, double threshold_percent) {
  const auto& [slowdown, old_costs, new_costs, doubt, paired] = evidence;
  change.slowdown = slowdown;
  change.verdict = Verdict::kSame;
  if (std::max(slowdown, 1 / slowdown) <= 1 + threshold_percent / 100) return;

  change.p_value = paired ? results::sign_test(results::paired_ratios(old_costs, new_costs))
                          : results::rank_test(old_costs, new_costs);
  change.verdict = Verdict::kUnclear;
  if (change.p_value >= kSignificance) {
    const bool few = std::min(old_costs.size(), new_costs.size()) < kFewestSamples;
    add_note(change, few ? "too few samples" : "samples overlap");
  } else if (!doubt.empty()) {
    add_note(change, doubt);
  } else {
    change.verdict = slowdown > 1 ? Verdict::kSlower : Verdict::kFaster;
  }
  const Row& before = *change.before;
  const Row& after = *change.after;
  if (before.warm != after.warm) add_note(change, after.warm ? "now warm" : "no longer warm");
  if (before.path != after.path) add_note(change, "path " + before.path + " to " + after.path);
}

std::string doubt_from_throttling(const Row& before, const Row& after, double slowdown) {
  const bool slower = slowdown > 1;
  const bool only_the_slower_side = before.throttled != after.throttled && after.throttled == slower;
  if (!only_the_slower_side || std::max(slowdown, 1 / slowdown) > kMostFromDrift) return "";
  return slower ? "only the new run was throttled" : "only the old run was throttled";
}

Evidence from_times(const Row& before, const Row& after) {
  const double slowdown = after.time_us() / before.time_us();
  return {slowdown, before.samples_us, after.samples_us, doubt_from_throttling(before, after, slowdown)};
}

// The best sample is usually taken before the clock drops, so it shows a change that drift hides from the median.
bool is_slower_by_itself(const Row& row, const Row& other) {
  return row.time_us() > kLeastOwnChange * other.time_us() ||
         std::ranges::min(row.samples_us) > kLeastOwnChange * std::ranges::min(other.samples_us);
}

Evidence from_times_without_drift(const Side& before, const Side& after) {
  const double slowdown = slowdown_at_like_clocks(before.row, before.baselines, after.row, after.baselines);
  const bool moved =
      slowdown > 1 ? is_slower_by_itself(after.row, before.row) : is_slower_by_itself(before.row, after.row);
  return {slowdown, relative_costs(before.row, before.baselines), relative_costs(after.row, after.baselines),
          moved ? "" : "only the baselines moved"};
}

void judge_times(Change& change, const Side& before, const Side& after, double threshold_percent) {
  if (before.row.timed()) change.old_value = before.row.time_us();
  if (after.row.timed()) change.new_value = after.row.time_us();
  if (!before.row.timed() || !after.row.timed()) return;

  const auto has_samples = [](const Row& row) {
    return !row.samples_us.empty() && std::ranges::min(row.samples_us) > 0;
  };
  if (after.row.is_candidate() && has_samples(before.row) && has_samples(after.row)) {
    change.drift = clock_drift(before.baselines, after.baselines);
  }
  judge_speed(change, change.drift ? from_times_without_drift(before, after) : from_times(before.row, after.row),
              threshold_percent);
  if (change.drift && change.verdict != Verdict::kSame) {
    add_note(change, fmt::format("net of the baselines' {:+.1f}%", (*change.drift - 1) * 100));
  }
}

// Drift and throttling reach both samples of a round alike, and so cancel in the round's ratio.
void judge_rounds(Change& change, const Row& before, const Row& after, double threshold_percent) {
  if (before.timed()) change.old_value = before.time_us();
  if (after.timed()) change.new_value = after.time_us();
  if (!before.timed() || !after.timed()) return;
  const double slowdown = results::median(results::paired_ratios(before.samples_us, after.samples_us));
  judge_speed(change, {slowdown, before.samples_us, after.samples_us, "", /*paired=*/true}, threshold_percent);
}

void judge_speedups(Change& change, const Side& before, const Side& after, double threshold_percent) {
  if (!before.row.timed() || !after.row.timed()) return;
  if (before.baselines.empty()) {
    add_note(change, "no baseline was timed on both sides");
    return;
  }
  const Row* old_baseline = before.baselines.front();
  const Row* new_baseline = after.baselines.front();
  const double old_speedup = old_baseline->time_us() / before.row.time_us();
  const double new_speedup = new_baseline->time_us() / after.row.time_us();
  const double slowdown = old_speedup / new_speedup;
  change.old_value = old_speedup;
  change.new_value = new_speedup;
  judge_speed(change,
              {slowdown, relative_costs(before.row, {old_baseline}), relative_costs(after.row, {new_baseline}),
               doubt_from_throttling(before.row, after.row, slowdown)},
              threshold_percent);
  if (change.verdict != Verdict::kSame) add_note(change, "over " + old_baseline->provider);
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
  } else if (options.paired) {
    judge_rounds(change, before.row, after.row, options.threshold_percent);
  } else {
    judge_times(change, before, after, options.threshold_percent);
  }
  return change;
}

}  // namespace fusekit::diff
