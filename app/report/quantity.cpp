#include "report/quantity.h"

#include <algorithm>
#include <array>
#include <vector>

#include "results/overview.h"

namespace fusekit::report {
namespace {

using results::CaseRows;
using results::Row;

// The largest plotted value, far beyond any measurement. A file can hold any number, and an axis must stay finite.
constexpr double kLargest = 1e18;

bool is_plottable(double value) { return value > 1 / kLargest && value < kLargest; }

}  // namespace

std::string name_of(Quantity quantity) {
  return std::array{"time", "bandwidth", "flops"}.at(static_cast<std::size_t>(quantity));
}

std::string unit_of(Quantity quantity) {
  return std::array{"µs", "GB/s", "TFLOP/s"}.at(static_cast<std::size_t>(quantity));
}

Quantity main_quantity(const Panel& panel) {
  if (is_compute_heavy(panel.cases)) return Quantity::kFlops;
  const bool has_bandwidth = std::ranges::any_of(panel.cases, [](const CaseRows& rows) {
    return std::ranges::any_of(rows, [](const Row* row) { return row->gb_per_s > 0; });
  });
  return has_bandwidth ? Quantity::kBandwidth : Quantity::kTime;
}

std::optional<Reading> read(const Row& row, Quantity quantity) {
  if (!row.timed()) return std::nullopt;
  const double median = row.time_us();
  Reading reading{median, std::min(row.p20_us.value_or(median), median), std::max(row.p80_us.value_or(median), median)};
  if (quantity != Quantity::kTime) {
    const double rate = (quantity == Quantity::kFlops ? row.tflop_per_s : row.gb_per_s).value_or(0);
    reading = {rate, rate * median / reading.high, rate * median / reading.low};
  }
  return is_plottable(reading.low) && is_plottable(reading.high) ? std::optional(reading) : std::nullopt;
}

std::optional<Reading> read(const CaseRows& rows, const std::string& provider, Quantity quantity) {
  const auto found = std::ranges::find(rows, provider, &Row::provider);
  return found == rows.end() ? std::nullopt : read(**found, quantity);
}

std::optional<double> read_limit(const CaseRows& rows, Quantity quantity) {
  for (const Row* row : rows) {
    const std::optional<Reading> reading = read(*row, quantity);
    if (!reading || !row->limit_fraction) continue;
    const double fraction = *row->limit_fraction;
    const double limit = quantity == Quantity::kTime ? reading->value * fraction : reading->value / fraction;
    if (is_plottable(limit)) return limit;
  }
  return std::nullopt;
}

bool has_limit(const Panel& panel) {
  return std::ranges::any_of(panel.cases,
                             [](const CaseRows& rows) { return read_limit(rows, Quantity::kTime).has_value(); });
}

std::pair<double, double> extent(const Panel& panel, Quantity quantity) {
  std::vector<double> values;
  for (const CaseRows& rows : panel.cases) {
    if (const auto limit = read_limit(rows, quantity)) values.push_back(*limit);
    for (const Row* row : rows) {
      if (const auto reading = read(*row, quantity)) values.insert(values.end(), {reading->low, reading->high});
    }
  }
  if (values.empty()) return {1, 1};
  const auto [least, greatest] = std::ranges::minmax(values);
  return {least, greatest};
}

}  // namespace fusekit::report
