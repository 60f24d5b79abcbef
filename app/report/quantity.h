// What a plot measures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "report/panels.h"

namespace fusekit::report {

enum class Quantity : std::uint8_t { kTime, kBandwidth, kFlops };

/// A quantity's word in file names: "time", "bandwidth", "flops".
[[nodiscard]] std::string name_of(Quantity quantity);
[[nodiscard]] std::string unit_of(Quantity quantity);

/// The rate that says most about a panel, or kTime if its rows have none.
[[nodiscard]] Quantity main_quantity(const Panel& panel);

/// A median with its 20-80% band.
struct Reading {
  double value;
  double low;
  double high;
};

/// A row's reading of `quantity`, or nothing if the row lacks that figure.
[[nodiscard]] std::optional<Reading> read(const results::Row& row, Quantity quantity);
[[nodiscard]] std::optional<Reading> read(const results::CaseRows& rows, const std::string& provider,
                                          Quantity quantity);

/// The value of `quantity` if the case ran at the device's measured limit.
[[nodiscard]] std::optional<double> read_limit(const results::CaseRows& rows, Quantity quantity);

[[nodiscard]] bool has_limit(const Panel& panel);

/// The least and the greatest of a panel's bands and limits.
[[nodiscard]] std::pair<double, double> extent(const Panel& panel, Quantity quantity);

}  // namespace fusekit::report
