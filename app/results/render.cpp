#include "results/render.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "results/group.h"
#include "results/json_format.h"
#include "results/overview.h"
#include "results/text.h"

namespace fusekit::results {
namespace {

std::string csv_number(std::optional<double> value, int digits) {
  return value && std::isfinite(*value) ? fmt::format("{:.{}g}", *value, digits) : "";
}

std::string csv_integer(std::optional<std::int64_t> value) { return value ? std::to_string(*value) : ""; }

std::string csv_value(const Value* value) {
  if (value == nullptr) return "";
  return std::holds_alternative<std::string>(*value) ? escape_csv(to_string(*value)) : to_string(*value);
}

// Each column's title with this row's field, so that the header and the lines cannot drift apart.
std::vector<std::pair<std::string_view, std::string>> csv_fields(const Row& row, std::span<const std::string> params,
                                                                 std::span<const std::string> metrics) {
  std::vector<std::pair<std::string_view, std::string>> fields = {{"op", escape_csv(row.op)},
                                                                  {"label", escape_csv(row.label)}};
  for (const std::string& name : params) fields.emplace_back(name, csv_value(row.params.find(name)));
  fields.insert(fields.end(), {{"dtype", escape_csv(row.dtype)},
                               {"pass", escape_csv(row.pass)},
                               {"provider", escape_csv(row.provider)},
                               {"timing", escape_csv(row.timing)},
                               {"status", std::string(to_string(row.status))},
                               {"median_us", csv_number(row.median_us, kTimeDigits)},
                               {"p20_us", csv_number(row.p20_us, kTimeDigits)},
                               {"p80_us", csv_number(row.p80_us, kTimeDigits)},
                               {"speedup", csv_number(row.speedup, kFigureDigits)},
                               {"gb_per_s", csv_number(row.gb_per_s, kFigureDigits)},
                               {"tflop_per_s", csv_number(row.tflop_per_s, kFigureDigits)},
                               {"limit_fraction", csv_number(row.limit_fraction, kFigureDigits)},
                               {"kernels", csv_integer(row.kernels)},
                               {"peak_bytes", csv_integer(row.peak_bytes)},
                               {"error", csv_number(row.error, kErrorDigits)},
                               {"path", escape_csv(row.path)},
                               {"warm", to_string(Value(row.warm))},
                               {"throttled", to_string(Value(row.throttled))},
                               {"reason", escape_csv(row.reason)}});
  for (const std::string& name : metrics) {
    const auto found = std::ranges::find(row.metrics, name, &Metric::first);
    fields.emplace_back(name, found == row.metrics.end() ? "" : csv_number(found->second, kFigureDigits));
  }
  return fields;
}

}  // namespace

std::string to_text(const Table& table, bool color) {
  // The summary goes last, where a terminal leaves it in view.
  std::vector<Section> sections = case_sections(table.rows);
  sections.push_back(summary(table.rows));
  sections.push_back(circumstances(table.meta));
  return to_text(sections, color);
}

std::string to_markdown(const Table& table) {
  std::vector<Section> sections = case_sections(table.rows);
  sections.insert(sections.begin(), {circumstances(table.meta), summary(table.rows)});
  return "# " + escape_markdown(table.meta.name) + "\n\n" + to_markdown(sections);
}

std::string to_csv(const Table& table) {
  std::vector<std::string> params;
  std::vector<std::string> metrics;
  for (const Row& row : table.rows) {
    for (const Param& param : row.params) add_once(params, param.name);
    for (const Metric& metric : row.metrics) add_once(metrics, metric.first);
  }
  std::string csv;
  for (const auto& field : csv_fields(Row(), params, metrics)) csv += escape_csv(field.first) + ',';
  csv.back() = '\n';
  for (const Row& row : table.rows) {
    for (const auto& field : csv_fields(row, params, metrics)) csv += field.second + ',';
    csv.back() = '\n';
  }
  return csv;
}

bool is_table_markdown(std::string_view text) {
  for (const std::string_view opening : {"# ", "", "- Device: ", "- Commit: ", "- Inputs (seed "}) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos || !text.starts_with(opening)) return false;
    text.remove_prefix(end + 1);
  }
  return true;
}

bool is_table_csv(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n'));
  return header.starts_with("op,label,") &&
         header.find(",dtype,pass,provider,timing,status,median_us,p20_us,p80_us,") != std::string_view::npos;
}

}  // namespace fusekit::results
