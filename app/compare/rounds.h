// The plan of a comparison: how two builds take turns, and when a change is measured again.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace fusekit::app {

/// Takes one sample: the microseconds of a call, or nothing after a failure.
using Timer = std::function<std::optional<double>()>;

/// For each round, each side's time.
struct Rounds {
  std::vector<double> old_us;
  std::vector<double> new_us;
};

/// Takes 12 to 100 rounds, as many as fit in `budget`, or returns nothing if a timer fails. A round is old, new, new,
/// old, and a side's time is the geometric mean of its two samples. So a steady drift cancels, and each side has one
/// sample right after the other side's and one right after its own.
std::optional<Rounds> take_rounds(const Timer& old_side, const Timer& new_side, std::chrono::nanoseconds budget);

/// Pairing cannot cancel what stays with a process, such as where its memory lies. So a slowdown past the threshold is
/// measured again in new processes, and a third time if the two trials disagree.
bool needs_another_trial(std::span<const double> slowdowns, double threshold_percent);

/// The index of the trial that counts: of two, the one nearer to no change, and of three, the middle one.
std::size_t deciding_trial(std::span<const double> slowdowns);

}  // namespace fusekit::app
