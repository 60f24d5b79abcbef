#include "results/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "results/fields.h"
#include "results/group.h"
#include "results/text.h"

namespace fusekit::results {
namespace {

struct Cell {
  CsvPlace place;
  std::string_view title;
  std::string text;
};

std::string cell_text(const std::string& text, int /*digits*/) { return escape_csv(text); }
std::string cell_text(bool flag, int /*digits*/) { return to_string(Value(flag)); }
std::string cell_text(Status status, int /*digits*/) { return std::string(to_string(status)); }
std::string cell_text(std::optional<std::int64_t> count, int /*digits*/) { return count ? std::to_string(*count) : ""; }

std::string cell_text(std::optional<double> figure, int digits) {
  return figure && std::isfinite(*figure) ? fmt::format("{:.{}g}", *figure, digits) : "";
}

// A table's columns. Params and metrics get one for each name that any row has, and roles get one if any row has a
// role.
class Columns {
 public:
  explicit Columns(std::span<const Row> rows) {
    for (const Row& row : rows) {
      has_roles_ |= row.role.has_value();
      for (const Param& param : row.params) add_once(params_, param.name);
      for (const Metric& metric : row.metrics) add_once(metrics_, metric.first);
    }
  }

  [[nodiscard]] std::vector<Cell> cells(const Row& row) const {
    std::vector<Cell> line;
    for_each_field(row, [&](const Field& field, const auto& value) { add(line, field, value); });
    std::ranges::stable_sort(line, {}, &Cell::place);
    return line;
  }

 private:
  static void add(std::vector<Cell>& line, const Field& field, const auto& value) {
    line.push_back({field.csv, field.key, cell_text(value, field.digits)});
  }

  // Samples are in the JSON file only.
  static void add(std::vector<Cell>& /*line*/, const Field& /*field*/, const std::vector<double>& /*samples*/) {}

  void add(std::vector<Cell>& line, const Field& field, const std::optional<Role>& role) const {
    if (has_roles_) line.push_back({field.csv, field.key, std::string(role ? to_string(*role) : "")});
  }

  void add(std::vector<Cell>& line, const Field& field, const Params& params) const {
    for (const std::string& name : params_) {
      const Value* value = params.find(name);
      const std::string text = value == nullptr ? "" : to_string(*value);
      line.push_back({field.csv, name, std::get_if<std::string>(value) == nullptr ? text : escape_csv(text)});
    }
  }

  void add(std::vector<Cell>& line, const Field& field, const std::vector<Metric>& metrics) const {
    for (const std::string& name : metrics_) {
      const auto found = std::ranges::find(metrics, name, &Metric::first);
      line.push_back(
          {field.csv, name, found == metrics.end() ? "" : cell_text(std::optional(found->second), field.digits)});
    }
  }

  bool has_roles_ = false;
  std::vector<std::string> params_;
  std::vector<std::string> metrics_;
};

}  // namespace

std::string to_csv(const Table& table) {
  const Columns columns(table.rows);
  std::string csv;
  for (const Cell& cell : columns.cells(Row())) csv += escape_csv(cell.title) + ',';
  csv.back() = '\n';
  for (const Row& row : table.rows) {
    for (const Cell& cell : columns.cells(row)) csv += cell.text + ',';
    csv.back() = '\n';
  }
  return csv;
}

bool is_table_csv(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n'));
  return header.starts_with("op,label,") &&
         header.find(",dtype,pass,provider,timing,status,median_us,p20_us,p80_us,") != std::string_view::npos;
}

}  // namespace fusekit::results
