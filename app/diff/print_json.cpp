#include <utility>

#include "diff/print.h"
#include "results/json_format.h"
#include "results/json_object.h"

namespace fusekit::diff {
namespace {

using results::json_lines;
using results::json_string;
using results::JsonObject;
using results::kErrorDigits;
using results::kTimeDigits;

template <typename Item, typename ToJson>
std::string list(const std::vector<Item>& items, ToJson to_json) {
  std::vector<std::string> elements;
  elements.reserve(items.size());
  for (const Item& item : items) elements.push_back(to_json(item));
  return json_lines(elements);
}

std::string change_json(const Change& change) {
  return JsonObject()
      .identity(*change.after)
      .text("verdict", to_string(change.verdict))
      .flag("less_accurate", change.less_accurate)
      .flag("regression", change.is_regression())
      .number("old", change.old_value, kTimeDigits)
      .number("new", change.new_value, kTimeDigits)
      .number("slowdown", change.slowdown, kTimeDigits)
      .number("p_value", change.p_value, kErrorDigits)
      .number("old_error", change.before->error, kErrorDigits)
      .number("new_error", change.after->error, kErrorDigits)
      .text("note", change.note)
      .str();
}

std::string mean_json(const Mean& mean) {
  return JsonObject()
      .text("op", mean.op)
      .text("provider", mean.provider)
      .raw("rows", std::to_string(mean.rows))
      .number("slowdown", mean.slowdown, kTimeDigits)
      .str();
}

std::string lone_row_json(const LoneRow& lone) {
  return JsonObject()
      .identity(*lone.row)
      .text("status", to_string(lone.row->status))
      .flag("regression", lone.is_regression)
      .str();
}

}  // namespace

std::string to_json(const Comparison& comparison, const Options& options) {
  std::string json = "{\n  \"format\": 1";
  const auto add = [&](std::string_view key, const std::string& value) {
    json.append(",\n  ").append(json_string(key)).append(": ").append(value);
  };
  add("old", json_string(options.old_side));
  add("new", json_string(options.new_side));
  add("threshold_percent", results::json_number(options.threshold_percent, kTimeDigits));
  add("relative", options.relative ? "true" : "false");
  add("allow_missing", options.allow_missing ? "true" : "false");
  add("regressions", std::to_string(comparison.regressions()));
  add("not_asked_for", std::to_string(comparison.not_asked_for));
  add("warnings", list(comparison.warnings, json_string));
  add("means", list(comparison.means, mean_json));
  add("rows", list(comparison.changes, change_json));
  add("added", list(comparison.added, lone_row_json));
  add("removed", list(comparison.removed, lone_row_json));
  return std::move(json) + "\n}\n";
}

}  // namespace fusekit::diff
