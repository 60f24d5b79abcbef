// How many input sets, calls and rounds a measurement takes. These are pure functions.
#pragma once

#include <chrono>

namespace fusekit::app {

/// Enough sets for calls of this footprint to cover the cache five times, and 128 at most.
int rotation_sets(double footprint, double cache_bytes);

/// Whether calls that rotate over so many sets may find their data in the cache.
bool is_warm(int sets, double footprint, double cache_bytes);

struct CallCost {
  double footprint = 0;  ///< bytes
  double forward_footprint = footprint;
  int launches = 1;
};

/// The calls in one graph. The count depends on no measured time, so two runs of one build time the same graphs.
int calls_per_graph(const CallCost& call, int sets, double cache_bytes);

/// The eager calls in one sample of `host` timing.
int calls_per_host_sample(double call_us);

/// How long the device idles. Large products reach a GPU's power limit. They would otherwise start at the low clock
/// that their check has left, and leave a low clock to the next case.
struct Rest {
  std::chrono::milliseconds around_rounds{};
  std::chrono::microseconds before_sample{};
};

Rest rest_for(double flops);

/// The samples of each row, when one sample takes `sample_us` on average.
int rounds(double sample_us);

}  // namespace fusekit::app
