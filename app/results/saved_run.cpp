#include "results/saved_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace fusekit::results {
namespace {

auto all_rows(const SavedRun& run) { return run.cases | std::views::values | std::views::join; }

// Two configs can have one name. An edit of the same file may drop cases, but a config from another file may not.
bool is_of_another_config(const SavedRun& saved, const Meta& meta, std::span<const Row> cases) {
  if (!saved.meta.name.empty() && saved.meta.name != meta.name) return true;
  if (saved.meta.config.empty()) {
    const auto is_run_again = [&](const Row& row) { return std::ranges::find(cases, row.op, &Row::op) != cases.end(); };
    return !meta.partial && std::ranges::none_of(all_rows(saved), is_run_again);
  }
  const auto is_saved = [&](const Row& item) { return saved.cases.contains(case_key(item)); };
  return saved.meta.config != meta.config && std::ranges::count_if(cases, is_saved) < std::ssize(saved.cases);
}

}  // namespace

void SavedRun::put(std::span<const Row> rows) {
  for (const CaseRows& one : group_by_case(rows)) {
    std::vector<Row>& stored = cases[case_key(*one.front())];
    stored.clear();
    for (const Row* row : one) stored.push_back(*row);
  }
}

bool SavedRun::has_candidate_times() const {
  return std::ranges::any_of(all_rows(*this), [](const Row& row) { return row.is_candidate() && row.timed(); });
}

std::string objection_to_replacing(const SavedRun& saved, const Meta& meta, std::span<const Row> cases) {
  if (!saved.has_candidate_times() || cases.empty()) return "";
  if (!saved.meta.device.empty() && saved.meta.device != meta.device) {
    return fmt::format("holds times from {}, and this run is on {}", saved.meta.device, meta.device);
  }
  // Each narrowed run takes the place of the one before, whatever its flags.
  const std::string& timing = saved.cases.begin()->second.front().timing;
  if (!meta.partial && timing != cases.front().timing) {
    return fmt::format("holds {} timing, and this run has {} timing", timing, cases.front().timing);
  }
  if (is_of_another_config(saved, meta, cases)) {
    return fmt::format("holds the times of another config{}{}", saved.meta.config.empty() ? "" : ", ",
                       saved.meta.config);
  }
  return "";
}

}  // namespace fusekit::results
