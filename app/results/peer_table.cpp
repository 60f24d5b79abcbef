#include "results/peer_table.h"

#include <cmath>
#include <map>
#include <regex>
#include <sstream>

#include "results/files.h"

namespace fusekit::results {
namespace {

/// "M=128 K=768 N=768 relu"
Params peer_case(const std::string& text) {
  Params params;
  std::istringstream words(text);
  std::smatch axis;
  for (std::string word; words >> word;) {
    static const std::regex pattern(R"((\w+)=(\d{1,18}))");
    if (std::regex_match(word, axis, pattern)) {
      params.set(axis.str(1), std::int64_t{std::stoll(axis.str(2))});
    } else {
      params.set("epilogue", word);
    }
  }
  return params;
}

std::optional<Row> peer_row(const std::string& line) {
  static const std::map<std::string, std::string> dtypes = {
      {"bfloat16", "bf16"}, {"float16", "fp16"}, {"float32", "fp32"}};
  std::vector<std::string> cells;
  std::istringstream stream(line + ',');
  for (std::string cell; std::getline(stream, cell, ',');) cells.push_back(cell);
  if (cells.size() != 8 || !dtypes.contains(cells[2])) return std::nullopt;
  const auto figure = [&](std::size_t column) {
    const double value = std::strtod(cells[column].c_str(), nullptr);
    return value > 0 && std::isfinite(value) ? std::optional(value) : std::nullopt;
  };
  const std::optional<double> us = figure(5);
  if (!us) return std::nullopt;

  Row row;
  row.op = cells[0];
  row.params = peer_case(cells[1]);
  row.dtype = dtypes.at(cells[2]);
  row.pass = cells[3];
  row.provider = cells[4];
  row.timing = "graph";
  row.role = row.provider.starts_with("fusekit") ? Role::kCandidate : Role::kBaseline;
  row.set_samples({*us});
  row.gb_per_s = figure(6);
  row.tflop_per_s = figure(7);
  return row;
}

}  // namespace

std::optional<Table> parse_peer_table(std::string_view csv, const std::string& origin) {
  if (!csv.starts_with("op,case,dtype,pass,provider,us,GB/s,TFLOP/s")) return std::nullopt;
  Table table;
  table.meta.device = "GPU";
  std::istringstream lines{std::string(csv)};
  std::string line;
  std::getline(lines, line);
  for (int number = 2; std::getline(lines, line); ++number) {
    if (line.empty() || line == "\r") continue;
    std::optional<Row> row = peer_row(line);
    if (!row) throw FileError(origin + ": line " + std::to_string(number) + " is not a row of times");
    table.rows.push_back(std::move(*row));
  }
  fill_speedups(table.rows);
  return table;
}

}  // namespace fusekit::results
