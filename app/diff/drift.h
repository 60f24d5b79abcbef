// Takes the drift of a GPU's clock out of the times of large products.
//
// A large product runs at the power limit, where the clock moves by 10% and more, in steps that last several rounds of
// samples. The providers of a case take turns, so the samples of one round saw the same clock, and their ratio is
// steady. Smaller kernels do not drift, and a baseline would only add its own noise to theirs.
#pragma once

#include <optional>
#include <vector>

#include "results/table.h"

namespace fusekit::diff {

/// The largest ratio between two runs' times that the clock alone can cause.
inline constexpr double kMostFromDrift = 1.25;

/// Each sample of `row` over the geometric mean of the baselines' samples of the same round.
[[nodiscard]] std::vector<double> relative_costs(const results::Row& row, const results::CaseRows& baselines);

/// The ratio of the new costs to the old, over the pairs of an old and a new round whose clocks were most alike. Two
/// kernels do not lose the same share of their speed to a lower clock, so their ratio is steadiest at one clock. Both
/// rows must have samples, all positive.
[[nodiscard]] double slowdown_at_like_clocks(const results::Row& before, const results::CaseRows& old_baselines,
                                             const results::Row& after, const results::CaseRows& new_baselines);

/// The ratio of the baselines' new times to their old times, if that ratio can be put down to the clock. It cannot if
/// the case is no large product, has no baseline, or has baselines that moved by more than kMostFromDrift.
[[nodiscard]] std::optional<double> clock_drift(const results::CaseRows& old_baselines,
                                                const results::CaseRows& new_baselines);

}  // namespace fusekit::diff
