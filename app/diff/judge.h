// The verdict on one row that both sides have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::diff {

using results::Row;

/// From the worst to the best.
enum class Verdict : std::uint8_t {
  kFailed,   ///< was ok, and now fails
  kSlower,   ///< past the threshold and the rank test
  kUnclear,  ///< past the threshold, but it may be noise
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
  std::optional<double> p_value;   ///< only past the threshold
  bool less_accurate = false;
  std::string note;

  /// A baseline's rows never count.
  [[nodiscard]] bool is_regression() const {
    return after->ours() && (verdict == Verdict::kFailed || verdict == Verdict::kSlower || less_accurate);
  }
};

/// Compares the times of two rows.
[[nodiscard]] Change judge(const Row& before, const Row& after, double threshold_percent);

/// Compares their speed-ups over a baseline on each side. Without both baselines only status and accuracy are judged.
[[nodiscard]] Change judge_relative(const Row& before, const Row* old_baseline, const Row& after,
                                    const Row* new_baseline, double threshold_percent);

}  // namespace fusekit::diff
