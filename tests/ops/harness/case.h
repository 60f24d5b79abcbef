// One call of an op under test: a workload's description of the call, and a label.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "run/checker/magnitude.h"
#include "run/checker/poison.h"
#include "run/problem.h"

namespace fusekit::test {

using app::arithmetic_error;
using app::Function;
using app::kLayouts;
using app::lay_out;
using app::Layout;
using app::Operand;
using app::PoisonedAllocations;
using app::Shape;
using app::storage_of;
using app::Tensors;
using app::unit_roundoff;
using app::with_slope_of;

struct Case : app::Problem {
  /// The problem's first provider becomes `run`.
  Case(std::string case_label, app::Problem problem);

  /// The op and its options. Messages add the operands.
  std::string label;
  /// Calls fusekit.
  Function run;
  /// If set, applies process-wide settings for as long as the returned guard lives.
  std::function<std::shared_ptr<void>()> settings;
  /// Whether TMA may write one of the results. initcheck does not see such writes.
  bool stores_by_tma = false;

  /// The elements of all inputs and outputs.
  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::string describe() const;
  /// This case with no gradient asked for.
  [[nodiscard]] Case forward_only() const;
  /// Sets a layout, unless the op could not write to an operand in that layout.
  static void set_layout(Operand& operand, Layout layout);
};

using Cases = std::vector<Case>;

}  // namespace fusekit::test
