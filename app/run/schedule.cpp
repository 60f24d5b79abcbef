#include "run/schedule.h"

#include <algorithm>
#include <cmath>

namespace fusekit::app {
namespace {

constexpr int kMaxCalls = 128;

int clamped(double count, int least, int most) { return static_cast<int>(std::clamp<double>(count, least, most)); }

}  // namespace

int rotation_sets(double footprint, double cache_bytes) {
  return clamped(std::ceil(5 * cache_bytes / std::max(footprint, 1.0)), 1, kMaxCalls);
}

bool is_warm(int sets, double footprint, double cache_bytes) { return sets * footprint < 3 * cache_bytes; }

int calls_per_graph(const CallCost& call, int sets, double cache_bytes) {
  // Several calls share the cost of starting a graph, and leave a GPU at its power limit less time to recover.
  const int least = call.forward_footprint >= 1e9 ? 1 : 4;

  // Capture costs far more than replay, so a provider of many launches gets fewer calls, but never so few that a row
  // turns warm.
  constexpr int kLaunchesPerGraph = 512;
  const int affordable = kLaunchesPerGraph / std::max(call.launches, 1);
  const int to_stay_cold = is_warm(sets, call.footprint, cache_bytes) ? 0 : rotation_sets(call.footprint, cache_bytes);
  return std::max(least, std::min(sets, std::max(affordable, to_stay_cold)));
}

int calls_per_host_sample(double call_us) {
  constexpr double kSampleUs = 1000;
  return clamped(kSampleUs / std::max(call_us, 1.0), 1, kMaxCalls);
}

Rest rest_for(double flops) {
  using namespace std::chrono_literals;
  constexpr double kFlopsToReachPowerLimit = 2e10;
  return flops >= kFlopsToReachPowerLimit ? Rest{250ms, 200us} : Rest{};
}

int rounds(double sample_us) {
  constexpr double kRowUs = 500'000;
  constexpr int kEnoughForRankTest = 10;
  return clamped(kRowUs / std::max(sample_us, 1.0), kEnoughForRankTest, 15);
}

}  // namespace fusekit::app
