#include "diff/compare.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "results/group.h"
#include "results/statistics.h"

namespace fusekit::diff {
namespace {

using results::CaseRows;
using results::Meta;
using results::Table;

// One case of one table.
struct Entry {
  const Meta* meta;
  CaseRows rows;
  const Entry* partner = nullptr;
};

std::vector<Entry> list_cases(std::span<const Table> tables) {
  std::vector<Entry> entries;
  for (const Table& table : tables) {
    for (CaseRows& rows : group_by_case(table.rows)) entries.push_back({&table.meta, std::move(rows)});
  }
  return entries;
}

// A side can have one case several times, from two configs or two devices. The most alike tables pair up first.
void pair_up(std::span<Entry> old_cases, std::span<Entry> new_cases) {
  std::unordered_map<std::string, std::vector<Entry*>> old_by_key;
  for (Entry& entry : old_cases) old_by_key[case_key(*entry.rows.front())].push_back(&entry);
  std::vector<const std::vector<Entry*>*> candidates;
  for (const Entry& entry : new_cases) candidates.push_back(&old_by_key[case_key(*entry.rows.front())]);

  const auto likeness = [](const Meta& a, const Meta& b) {
    return (a.device == b.device ? 2 : 0) + (a.name == b.name ? 1 : 0);
  };
  for (int wanted = 3; wanted >= 0; --wanted) {
    for (std::size_t i = 0; i < new_cases.size(); ++i) {
      Entry& entry = new_cases[i];
      for (Entry* old : *candidates[i]) {
        if (entry.partner != nullptr) break;
        if (old->partner != nullptr || likeness(*old->meta, *entry.meta) != wanted) continue;
        entry.partner = old;
        old->partner = &entry;
      }
    }
  }
}

const Row* find_provider(const CaseRows& rows, const Row& like) {
  const auto found = std::ranges::find(rows, like.provider, &Row::provider);
  return found == rows.end() ? nullptr : *found;
}

// The old side's fastest baseline among those that both sides timed. A new, stronger baseline is then no regression.
std::pair<const Row*, const Row*> common_baseline(const CaseRows& old_rows, const CaseRows& new_rows) {
  CaseRows common;
  for (const Row* row : old_rows) {
    const Row* counterpart = find_provider(new_rows, *row);
    if (counterpart != nullptr && counterpart->timed()) common.push_back(row);
  }
  const Row* fastest = fastest_baseline(common);
  return {fastest, fastest == nullptr ? nullptr : find_provider(new_rows, *fastest)};
}

void compare_case(const CaseRows& old_rows, const CaseRows& new_rows, const Options& options, Comparison& comparison) {
  const auto [old_baseline, new_baseline] = common_baseline(old_rows, new_rows);
  for (const Row* after : new_rows) {
    const Row* before = find_provider(old_rows, *after);
    if (before == nullptr) {
      comparison.added.push_back(after);
    } else if (!options.relative) {
      comparison.changes.push_back(judge(*before, *after, options.threshold_percent));
    } else if (after->ours()) {
      comparison.changes.push_back(
          judge_relative(*before, old_baseline, *after, new_baseline, options.threshold_percent));
    }
  }
  for (const Row* before : old_rows) {
    if (find_provider(new_rows, *before) == nullptr) comparison.removed.push_back(before);
  }
}

void add_warnings(const Meta& before, const Meta& after, const Options& options, std::vector<std::string>& warnings) {
  static constexpr std::array<std::pair<std::string_view, std::string Meta::*>, 5> kFields = {
      {{"devices", &Meta::device},
       {"driver versions", &Meta::driver_version},
       {"CUDA versions", &Meta::cuda_version},
       {"LibTorch versions", &Meta::libtorch_version},
       {"input distributions", &Meta::distribution}}};
  for (const auto& [name, field] : kFields) {
    if (before.*field == after.*field) continue;
    std::string warning = std::string(name) + " differ: '" + before.*field + "' and '" + after.*field + "'";
    if (field == &Meta::device && !options.relative) warning += "; --relative compares speed-ups instead of times";
    results::add_once(warnings, warning);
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
  return static_cast<std::size_t>(std::ranges::count_if(changes, &Change::is_regression));
}

std::size_t Comparison::count(Verdict verdict) const {
  return static_cast<std::size_t>(std::ranges::count(changes, verdict, &Change::verdict));
}

Comparison compare(std::span<const Table> old_tables, std::span<const Table> new_tables, const Options& options) {
  std::vector<Entry> old_cases = list_cases(old_tables);
  std::vector<Entry> new_cases = list_cases(new_tables);
  pair_up(old_cases, new_cases);

  Comparison comparison;
  const CaseRows nothing;
  for (const Entry& entry : new_cases) {
    compare_case(entry.partner == nullptr ? nothing : entry.partner->rows, entry.rows, options, comparison);
    if (entry.partner != nullptr) add_warnings(*entry.partner->meta, *entry.meta, options, comparison.warnings);
  }
  for (const Entry& entry : old_cases) {
    if (entry.partner == nullptr) compare_case(entry.rows, nothing, options, comparison);
  }
  if (comparison.changes.empty()) {
    comparison.warnings.emplace_back("the two sides have no row in common");
    // Another device is the usual reason, since a CPU and a GPU have different timing modes.
    if (!old_tables.empty() && !new_tables.empty()) {
      add_warnings(old_tables.front().meta, new_tables.front().meta, options, comparison.warnings);
    }
  }

  comparison.means = means_of(comparison.changes);
  std::ranges::stable_sort(comparison.changes, {}, [](const Change& change) {
    return std::tuple(!change.is_regression(), change.verdict, -change.slowdown.value_or(1));
  });
  return comparison;
}

}  // namespace fusekit::diff
