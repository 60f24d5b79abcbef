// Grouping that keeps the order of first appearance, so that tables and plots follow the config.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <type_traits>
#include <vector>

namespace fusekit::results {

/// Copies the items into one group for each value of `key_of(item)`.
template <std::ranges::range Items, typename KeyOf>
[[nodiscard]] auto group_by(const Items& items, KeyOf key_of) {
  using Item = std::ranges::range_value_t<Items>;
  std::vector<std::vector<Item>> groups;
  std::map<std::decay_t<std::invoke_result_t<KeyOf, const Item&>>, std::size_t> positions;
  for (const Item& item : items) {
    const auto [entry, is_new] = positions.try_emplace(std::invoke(key_of, item), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(item);
  }
  return groups;
}

/// Appends `value` to a short list unless it is there.
template <typename T>
void add_once(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

}  // namespace fusekit::results
