#include "diff/compare.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "diff/pairing.h"
#include "results/group.h"
#include "results/statistics.h"

namespace fusekit::diff {
namespace {

using results::CaseRows;
using results::Meta;

const Row* find_provider(const CaseRows& rows, const Row& like) {
  const auto found = std::ranges::find(rows, like.provider, &Row::provider);
  return found == rows.end() ? nullptr : *found;
}

// The baselines that both sides timed, the old side's fastest first. A new, stronger baseline is thus no regression.
std::pair<CaseRows, CaseRows> common_baselines(const CaseRows& old_rows, const CaseRows& new_rows) {
  const auto is_timed_baseline = [](const Row& row) { return !row.is_candidate() && row.timed(); };
  CaseRows before;
  for (const Row* row : old_rows) {
    const Row* counterpart = find_provider(new_rows, *row);
    if (counterpart != nullptr && is_timed_baseline(*row) && is_timed_baseline(*counterpart)) before.push_back(row);
  }
  std::ranges::stable_sort(before, {}, &Row::time_us);
  CaseRows after;
  for (const Row* row : before) after.push_back(find_provider(new_rows, *row));
  return {before, after};
}

void compare_case(const CaseRows& old_rows, const CaseRows& new_rows, const Options& options, Comparison& comparison) {
  const auto [old_baselines, new_baselines] = common_baselines(old_rows, new_rows);
  for (const Row* after : new_rows) {
    const bool fails_now = fails(*after, new_rows);
    const Row* before = find_provider(old_rows, *after);
    if (before == nullptr) {
      comparison.added.push_back({after, after->is_candidate() && fails_now});
    } else if (after->is_candidate() || !options.relative) {
      comparison.changes.push_back(
          judge({*before, fails(*before, old_rows), old_baselines}, {*after, fails_now, new_baselines}, options));
    }
  }
  for (const Row* before : old_rows) {
    if (find_provider(new_rows, *before) != nullptr) continue;
    comparison.removed.push_back({before, before->is_candidate() && before->timed() && !options.allow_missing});
  }
}

std::string describe_difference(std::string_view what, const std::string& before, const std::string& after) {
  return std::string(what) + " differ: '" + before + "' and '" + after + "'";
}

void require_one_device(const Meta& before, const Meta& after, const Options& options) {
  if (options.relative || before.device == after.device) return;
  throw NotComparable(describe_difference("the devices", before.device, after.device) +
                      "; times from different devices are not compared, but --relative compares speed-ups");
}

void add_warnings(const Meta& before, const Meta& after, std::vector<std::string>& warnings) {
  static constexpr std::array<std::pair<std::string_view, std::string Meta::*>, 5> kFields = {
      {{"devices", &Meta::device},
       {"driver versions", &Meta::driver_version},
       {"CUDA versions", &Meta::cuda_version},
       {"LibTorch versions", &Meta::libtorch_version},
       {"input distributions", &Meta::distribution}}};
  for (const auto& [name, field] : kFields) {
    if (before.*field != after.*field)
      results::add_once(warnings, describe_difference(name, before.*field, after.*field));
  }
  const results::Value* old_threads = before.extra.find("threads");
  const results::Value* new_threads = after.extra.find("threads");
  if (before.device == "CPU" && old_threads != nullptr && new_threads != nullptr && *old_threads != *new_threads) {
    results::add_once(warnings, describe_difference("numbers of threads", results::to_string(*old_threads),
                                                    results::to_string(*new_threads)));
  }
}

std::vector<Mean> means_of(const std::vector<Change>& changes) {
  std::vector<const Change*> timed;
  for (const Change& change : changes) {
    if (change.slowdown) timed.push_back(&change);
  }
  std::vector<Mean> means;
  const auto key_of = [](const Change* change) { return std::pair(change->after->op, change->after->provider); };
  for (const auto& group : results::group_by(timed, key_of)) {
    std::vector<double> slowdowns;
    slowdowns.reserve(group.size());
    for (const Change* change : group) slowdowns.push_back(change->slowdown.value_or(1));
    const Row& row = *group.front()->after;
    means.push_back({row.op, row.provider, group.size(), results::geometric_mean(slowdowns)});
  }
  return means;
}

}  // namespace

std::size_t Comparison::regressions() const {
  return static_cast<std::size_t>(std::ranges::count_if(changes, &Change::is_regression) +
                                  std::ranges::count_if(added, &LoneRow::is_regression) +
                                  std::ranges::count_if(removed, &LoneRow::is_regression));
}

std::size_t Comparison::count(Verdict verdict) const {
  return static_cast<std::size_t>(std::ranges::count(changes, verdict, &Change::verdict));
}

Comparison compare(std::span<const results::ConfigTables> old_side, std::span<const results::ConfigTables> new_side,
                   const Options& options) {
  const Pairing pairing = pair_cases(old_side, new_side);
  Comparison comparison;
  comparison.not_asked_for = pairing.not_asked_for;
  for (const auto& [before, after] : pairing.pairs) {
    if (before.meta != nullptr && after.meta != nullptr) {
      require_one_device(*before.meta, *after.meta, options);
      add_warnings(*before.meta, *after.meta, comparison.warnings);
    }
    compare_case(before.rows, after.rows, options, comparison);
  }
  if (comparison.changes.empty()) {
    const std::string& old_device = old_side.front().table.meta.device;
    const std::string& new_device = new_side.front().table.meta.device;
    const std::string hint = "; " + describe_difference("the devices", old_device, new_device) +
                             ", and even --relative needs one --timing on both sides";
    throw NotComparable("the two sides have no row in common" + (old_device == new_device ? "" : hint));
  }

  std::ranges::stable_partition(comparison.added, &LoneRow::is_regression);
  std::ranges::stable_partition(comparison.removed, &LoneRow::is_regression);
  comparison.means = means_of(comparison.changes);
  std::ranges::stable_sort(comparison.changes, {}, [](const Change& change) {
    return std::tuple(!change.is_regression(), change.verdict, -change.slowdown.value_or(1));
  });
  return comparison;
}

}  // namespace fusekit::diff
