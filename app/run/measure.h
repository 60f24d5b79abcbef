// Times the providers of one pass against each other.
#pragma once

#include <optional>
#include <span>

#include "results/table.h"
#include "run/device.h"
#include "run/inputs.h"
#include "run/pacer.h"
#include "run/problem.h"

namespace fusekit::app {

/// A provider that passed the check, and the row that gets its figures.
struct Entrant {
  const Provider* provider = nullptr;
  results::Row* row = nullptr;
};

/// Fills in each row's path, launches and peak memory and, if there is a timing mode, the row's samples and flags.
/// A provider that fails gets a status instead of samples. With a pacer, the pacer takes the samples.
void measure(Device& device, const Problem& problem, const InputSets& sets, Pass pass, std::optional<Timing> timing,
             std::span<const Entrant> entrants, const Pacer& pacer = {});

}  // namespace fusekit::app
