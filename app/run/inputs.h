// Random inputs for a problem.
#pragma once

#include <cstdint>
#include <vector>

#include "run/problem.h"

namespace fusekit::app {

inline constexpr std::uint64_t kSeed = 0;
inline constexpr const char* kDistribution = "normal(0, 1); a product's second factor over sqrt(K); a bias over 4";

/// What one call reads.
struct InputSet {
  Tensors inputs;
  Tensors leaves;        ///< the same memory, as tensors that need a gradient; empty without a backward
  Tensors output_grads;  ///< empty without a backward
};

/// Several sets of inputs, each in memory of its own. The values depend on the arguments alone.
class InputSets {
 public:
  InputSets(const Problem& problem, c10::Device device, int count, bool backward);

  [[nodiscard]] int size() const { return static_cast<int>(sets_.size()); }

  /// The set for the call with this number: the calls rotate over the sets.
  [[nodiscard]] const InputSet& for_call(int call) const { return sets_.at(call % size()); }

  /// Undoes what in-place calls did to the inputs.
  void restore() const;

 private:
  std::vector<InputSet> sets_;
  Tensors slabs_;      // one for each input, holding it for all sets
  Tensors originals_;  // copies of the slabs, for an in-place problem
};

/// Aliases of `tensors` that need a gradient.
Tensors as_leaves(const Tensors& tensors);

}  // namespace fusekit::app
