// The parts that result tables and the output of `diff` share when they are written as JSON.
#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "results/fields.h"

namespace fusekit::results {

using Json = nlohmann::ordered_json;

/// A measurement cut to `digits` significant digits; null for no value, NaN and infinity.
[[nodiscard]] Json rounded(std::optional<double> value, int digits);

/// An object with the fields that say which row this is.
[[nodiscard]] Json naming_fields(const Row& row);

/// One line of ASCII, which is safe on a terminal. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string dump(const Json& value);

/// An array for dump_document(), with `to_json(item)` on a line of its own for each item, so that `git diff` reads
/// well.
template <typename Items, typename ToJson>
[[nodiscard]] std::string dump_lines(const Items& items, ToJson to_json) {
  std::string lines;
  for (const auto& item : items) lines.append(lines.empty() ? "[\n    " : ",\n    ").append(dump(to_json(item)));
  return lines.empty() ? "[]" : std::move(lines) + "\n  ]";
}

/// A file's outermost object, one key a line. The values come from dump() or dump_lines().
[[nodiscard]] std::string dump_document(std::initializer_list<std::pair<std::string_view, std::string>> members);

}  // namespace fusekit::results
