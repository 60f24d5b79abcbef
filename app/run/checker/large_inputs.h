// The check on large values, where an exponential or a square overflows that tame inputs let pass.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "run/checker/evaluate.h"

namespace fusekit::app {

/// Multiplies the first input by `Problem::large_factor`. Returns false, and changes nothing, where that says nothing:
/// for values from a generator, and where fp16 values on the way to a result may rightly overflow.
bool enlarge_inputs(const Problem& problem, const CallData& data);

/// For each result of a forward on enlarged inputs, what is wrong with the result, or "". Large values make many ops
/// ill-conditioned, so the objections are only to NaN, infinity and a gross error. There are none if the reference
/// comes near the end of its dtype's range.
std::vector<std::string> objections_at_large_inputs(const Problem& problem, const CallData& data,
                                                    std::span<const Result> results, std::int64_t slice_elements);

}  // namespace fusekit::app
