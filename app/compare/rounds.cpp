#include "compare/rounds.h"

#include <algorithm>
#include <cmath>

#include "results/statistics.h"

namespace fusekit::app {
namespace {

constexpr std::size_t kFewestRounds = 12;  // the sign test then passes with one round that dissents
constexpr std::size_t kMostRounds = 100;

/// 1 for slower, -1 for faster, and 0 within the threshold.
int direction_of(double slowdown, double threshold_percent) {
  if (std::max(slowdown, 1 / slowdown) <= 1 + threshold_percent / 100) return 0;
  return slowdown > 1 ? 1 : -1;
}

}  // namespace

std::optional<Rounds> take_rounds(const Timer& old_side, const Timer& new_side, std::chrono::nanoseconds budget) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  Rounds rounds;
  while (rounds.old_us.size() < (std::chrono::steady_clock::now() < deadline ? kMostRounds : kFewestRounds)) {
    std::vector<double> us;
    for (const Timer* timer : {&old_side, &new_side, &new_side, &old_side}) {
      const std::optional<double> sample = (*timer)();
      if (!sample) return std::nullopt;
      us.push_back(*sample);
    }
    rounds.old_us.push_back(std::sqrt(us[0] * us[3]));
    rounds.new_us.push_back(std::sqrt(us[1] * us[2]));
  }
  return rounds;
}

bool needs_another_trial(std::span<const double> slowdowns, double threshold_percent) {
  const auto direction = [&](std::size_t trial) { return direction_of(slowdowns[trial], threshold_percent); };
  if (slowdowns.size() == 1) return direction(0) != 0;
  return slowdowns.size() == 2 && direction(0) != direction(1);
}

std::size_t deciding_trial(std::span<const double> slowdowns) {
  const double target = slowdowns.size() == 2 ? 1 : results::median(slowdowns);
  const auto distance = [&](double slowdown) { return std::abs(std::log(slowdown / target)); };
  return static_cast<std::size_t>(std::ranges::min_element(slowdowns, {}, distance) - slowdowns.begin());
}

}  // namespace fusekit::app
