#include "diff/drift.h"

#include <algorithm>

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

}  // namespace

std::vector<double> relative_costs(const Row& row, const CaseRows& baselines) {
  std::vector<double> costs = row.samples_us;
  for (std::size_t round = 0; round < costs.size(); ++round) {
    std::vector<double> times;
    for (const Row* baseline : baselines) {
      const bool has_round = baseline->samples_us.size() == costs.size() && baseline->samples_us[round] > 0;
      times.push_back(has_round ? baseline->samples_us[round] : baseline->time_us());
    }
    costs[round] /= results::geometric_mean(times);
  }
  return costs;
}

std::optional<double> clock_drift(const CaseRows& old_baselines, const CaseRows& new_baselines) {
  if (old_baselines.empty() || !is_large_product(*old_baselines.front())) return std::nullopt;
  const double drift = mean_time(new_baselines) / mean_time(old_baselines);
  return std::max(drift, 1 / drift) <= kMostFromDrift ? std::optional(drift) : std::nullopt;
}

}  // namespace fusekit::diff
