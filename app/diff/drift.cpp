#include "diff/drift.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "results/statistics.h"

namespace fusekit::diff {
namespace {

using results::CaseRows;
using results::Row;

constexpr double kLeastFlopsToDrift = 1e10;  // about 15 µs of an H100's bf16 rate

bool is_large_product(const Row& row) {
  return 1e6 * row.tflop_per_s.value_or(0) * row.time_us() >= kLeastFlopsToDrift;
}

double mean_time(const CaseRows& rows) {
  std::vector<double> times;
  for (const Row* row : rows) times.push_back(row->time_us());
  return results::geometric_mean(times);
}

// For each round of `row`, the geometric mean of the baselines' samples. That time also gauges the round's clock.
std::vector<double> baseline_times(const Row& row, const CaseRows& baselines) {
  const std::size_t rounds = row.samples_us.size();
  std::vector<double> means;
  for (std::size_t round = 0; round < rounds; ++round) {
    std::vector<double> times;
    for (const Row* baseline : baselines) {
      const bool has_round = baseline->samples_us.size() == rounds && baseline->samples_us[round] > 0;
      times.push_back(has_round ? baseline->samples_us[round] : baseline->time_us());
    }
    means.push_back(results::geometric_mean(times));
  }
  return means;
}

}  // namespace

std::vector<double> relative_costs(const Row& row, const CaseRows& baselines) {
  std::vector<double> costs = baseline_times(row, baselines);
  std::ranges::transform(row.samples_us, costs, costs.begin(), std::divides());
  return costs;
}

double slowdown_at_like_clocks(const Row& before, const CaseRows& old_baselines, const Row& after,
                               const CaseRows& new_baselines) {
  const std::vector<double> old_times = baseline_times(before, old_baselines);
  const std::vector<double> new_times = baseline_times(after, new_baselines);
  std::vector<std::pair<double, double>> pairs;  // how far apart the clocks were, and the slowdown
  for (std::size_t i = 0; i < old_times.size(); ++i) {
    for (std::size_t j = 0; j < new_times.size(); ++j) {
      const double drift = new_times[j] / old_times[i];
      pairs.emplace_back(std::abs(std::log(drift)), after.samples_us[j] / before.samples_us[i] / drift);
    }
  }
  // The closest third still has pairs enough to outvote a round during which the clock changed.
  std::ranges::stable_sort(pairs, {}, [](const auto& pair) { return pair.first; });
  std::vector<double> slowdowns((pairs.size() + 2) / 3);
  for (std::size_t i = 0; i < slowdowns.size(); ++i) slowdowns[i] = pairs[i].second;
  return results::median(slowdowns);
}

std::optional<double> clock_drift(const CaseRows& old_baselines, const CaseRows& new_baselines) {
  if (old_baselines.empty() || !is_large_product(*old_baselines.front())) return std::nullopt;
  const double drift = mean_time(new_baselines) / mean_time(old_baselines);
  return std::max(drift, 1 / drift) <= kMostFromDrift ? std::optional(drift) : std::nullopt;
}

}  // namespace fusekit::diff
