// Splitting a table into sets of cases that fit one plot. The rows decide, since a table lacks the config's sweeps.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "results/table.h"

namespace fusekit::report {

/// Cases of one op that differ only in their sizes.
struct Panel {
  std::vector<results::CaseRows> cases;
  /// The swept axes, the axis with more values first. Empty for a list of shapes.
  std::vector<std::string> axes;

  [[nodiscard]] const results::Row& first() const { return *cases.front().front(); }

  /// "rms_norm bf16 fwd", followed by a sweep's label.
  [[nodiscard]] std::string title() const;

  /// The axes and options that are the same in every case.
  [[nodiscard]] results::Params constants() const;

  /// The providers that have a time, in the order of the rows.
  [[nodiscard]] std::vector<std::string> providers() const;

  /// The values of an axis, ascending.
  [[nodiscard]] std::vector<std::int64_t> values(const std::string& axis) const;

  /// A panel for each value of the last axis, without that axis.
  [[nodiscard]] std::vector<Panel> slices() const;
};

/// Splits the rows into panels of at most two axes, and drops the panels that have no timed row.
[[nodiscard]] std::vector<Panel> make_panels(std::span<const results::Row> rows);

}  // namespace fusekit::report
