#include "diff/pairing.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

namespace fusekit::diff {
namespace {

using results::CaseRows;
using results::ConfigTables;
using results::Meta;
using results::Row;

struct Entry {
  Case item;
  bool one_off = false;  // a narrowed run has the case and the full table does not, as after --set
  const Entry* partner = nullptr;

  [[nodiscard]] std::string key() const { return case_key(*item.rows.front()); }
};

// A check that passed says nothing new about a case that has times.
bool only_passed_a_check(const CaseRows& rows) {
  return std::ranges::all_of(rows, [](const Row* row) {
    return !row->timed() && (!row->is_candidate() || row->status == results::Status::kOk);
  });
}

void add_newest_cases(const ConfigTables& config, std::vector<Entry>& entries) {
  std::unordered_map<std::string, std::size_t> positions;
  for (CaseRows& rows : group_by_case(config.table.rows)) {
    entries.push_back({{&config.table.meta, std::move(rows)}});
    if (!config.updates.empty()) positions[entries.back().key()] = entries.size() - 1;
  }
  for (const results::Table& update : config.updates) {
    for (const CaseRows& rows : group_by_case(update.rows)) {
      const auto [position, is_new] = positions.try_emplace(case_key(*rows.front()), entries.size());
      if (is_new) {
        entries.push_back({{&update.meta, rows}, /*one_off=*/true});
      } else if (!only_passed_a_check(rows)) {
        entries[position->second].item = {&update.meta, rows};
      }
    }
  }
}

std::vector<Entry> newest_cases(std::span<const ConfigTables> side) {
  std::vector<Entry> entries;
  for (const ConfigTables& config : side) add_newest_cases(config, entries);
  return entries;
}

// A side can have one case several times, from two configs or two devices. The most alike tables pair up first.
void pair_up(std::span<Entry> old_cases, std::span<Entry> new_cases) {
  std::unordered_map<std::string, std::vector<Entry*>> old_by_key;
  for (Entry& entry : old_cases) old_by_key[entry.key()].push_back(&entry);
  std::vector<const std::vector<Entry*>*> candidates;
  for (const Entry& entry : new_cases) candidates.push_back(&old_by_key[entry.key()]);

  const auto likeness = [](const Meta& a, const Meta& b) {
    return (a.device == b.device ? 2 : 0) + (a.name == b.name ? 1 : 0);
  };
  for (int wanted = 3; wanted >= 0; --wanted) {
    for (std::size_t i = 0; i < new_cases.size(); ++i) {
      Entry& entry = new_cases[i];
      for (Entry* old : *candidates[i]) {
        if (entry.partner != nullptr) break;
        if (old->partner != nullptr || likeness(*old->item.meta, *entry.item.meta) != wanted) continue;
        entry.partner = old;
        old->partner = &entry;
      }
    }
  }
}

// Whether the new side should have every case of the config `name`. A config that the new side lacks altogether should
// be there, unless that side consists of narrowed runs.
bool expects_whole(std::span<const ConfigTables> new_side, const std::string& name) {
  const auto is_named = [&](const ConfigTables& config) { return config.table.meta.name == name; };
  const bool has_config = std::ranges::any_of(new_side, is_named);
  return std::ranges::any_of(new_side, [&](const ConfigTables& config) {
    return !config.table.meta.partial && (!has_config || is_named(config));
  });
}

}  // namespace

Pairing pair_cases(std::span<const ConfigTables> old_side, std::span<const ConfigTables> new_side) {
  std::vector<Entry> old_cases = newest_cases(old_side);
  std::vector<Entry> new_cases = newest_cases(new_side);
  pair_up(old_cases, new_cases);

  Pairing pairing;
  for (const Entry& entry : new_cases) {
    pairing.pairs.push_back({entry.partner == nullptr ? Case() : entry.partner->item, entry.item});
  }
  for (const Entry& entry : old_cases) {
    if (entry.partner != nullptr) continue;
    if (!entry.one_off && expects_whole(new_side, entry.item.meta->name)) {
      pairing.pairs.push_back({entry.item, {}});
    } else {
      pairing.not_asked_for += entry.item.rows.size();
    }
  }
  return pairing;
}

}  // namespace fusekit::diff
