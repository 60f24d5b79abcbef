// Runs every provider of a problem, and turns the checker's judgements into verdicts for the rows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "run/device.h"
#include "run/outcome.h"
#include "run/problem.h"

namespace fusekit::app {

struct Verdict {
  Outcome outcome;
  std::optional<double> error;         ///< the largest relative error, if it is finite
  std::optional<double> max_abs_diff;  ///< of the outputs from the `torch` provider's; see Problem
};

/// Saving tensors for a backward takes an op down other paths, so each provider is tried both ways.
struct Verdicts {
  Verdict inference;  ///< the outputs, with no gradient asked for
  Verdict training;   ///< the outputs and all gradients; fails too if `inference` does

  [[nodiscard]] const Verdict& of(Pass pass) const { return pass == Pass::kForward ? inference : training; }
};

/// One entry for each provider. The reference is computed once for all providers, in slices of about `slice_elements`.
/// A provider's exception goes into that provider's verdict.
std::vector<Verdicts> check(Device& device, const Problem& problem, bool backward, std::int64_t slice_elements);

}  // namespace fusekit::app
