// One case on two builds at once.
#pragma once

#include <vector>

#include "run/worker/worker.h"

namespace fusekit::app {

/// The candidates' rows. Where both sides timed a provider, the two rows have one sample for each round.
struct Duel {
  std::vector<results::Row> old_rows;
  std::vector<results::Row> new_rows;
};

/// Checks the case in each worker, and then times the two in rounds. `new_first` says which side allocates first.
Duel duel(Worker& old_worker, Worker& new_worker, const config::Case& item, Timing timing, bool new_first);

}  // namespace fusekit::app
