// The verdict on one row that both sides have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "diff/diff.h"
#include "results/table.h"

namespace fusekit::diff {

using results::Row;

/// From the worst to the best.
enum class Verdict : std::uint8_t {
  kFailed,   ///< fails on the new side; a baseline only if it did not fail before
  kLost,     ///< was timed, and is now skipped or out of memory
  kSlower,   ///< past the threshold and the rank test
  kUnclear,  ///< past the threshold, but the change may be noise
  kSame,
  kFaster,
  kFixed,    ///< failed, and is now ok
  kSkipped,  ///< a side has nothing to compare
};

[[nodiscard]] std::string_view to_string(Verdict verdict);

struct Change {
  const Row* before = nullptr;
  const Row* after = nullptr;
  Verdict verdict = Verdict::kSkipped;
  std::optional<double> old_value;  ///< the median in µs, or the speed-up in a relative comparison
  std::optional<double> new_value;
  std::optional<double> slowdown;  ///< above 1 is worse, in both kinds of comparison
  std::optional<double> p_value;   ///< of the rank test, which runs only for a change past the threshold
  std::optional<double> drift;     ///< see clock_drift(); if set, `slowdown` is net of the drift
  bool less_accurate = false;
  std::string note;

  /// Whether the change fails the comparison. A change of a baseline's row never does.
  [[nodiscard]] bool is_regression() const {
    return after->is_candidate() && (verdict <= Verdict::kSlower || less_accurate);
  }
};

/// A row with what the other rows of its case say about it.
struct Side {
  const Row& row;
  bool fails;                          ///< see results::fails()
  const results::CaseRows& baselines;  ///< those that both sides timed, in one order: the old side's fastest first
};

/// Compares the rows' status and accuracy, and their times or, with --relative, their speed-ups over the baseline.
[[nodiscard]] Change judge(const Side& before, const Side& after, const Options& options);

}  // namespace fusekit::diff
