// Splitting a table into sets of cases that fit one plot. Only the rows decide: a table does not record its config.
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
  /// The swept axes, the one with more values first. None for a list of shapes.
  std::vector<std::string> axes;

  [[nodiscard]] const results::Row& first() const { return *cases.front().front(); }

  /// "rms_norm bf16 fwd", and for a sweep its label.
  [[nodiscard]] std::string title() const;

  /// The axes and options that are the same in every case.
  [[nodiscard]] results::Params constants() const;

  /// Those with a time, in the order of their rows.
  [[nodiscard]] std::vector<std::string> providers() const;

  /// The values of an axis, ascending.
  [[nodiscard]] std::vector<std::int64_t> values(const std::string& axis) const;

  /// A panel for each value of the last axis, without that axis.
  [[nodiscard]] std::vector<Panel> slices() const;
};

/// Panels with no axis, one or two, each with something timed.
[[nodiscard]] std::vector<Panel> make_panels(std::span<const results::Row> rows);

}  // namespace fusekit::report
