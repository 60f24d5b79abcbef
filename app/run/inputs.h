// Random inputs for a problem.
#pragma once

#include <cstdint>
#include <vector>

#include "run/checker/evaluate.h"

namespace fusekit::app {

inline constexpr std::uint64_t kSeed = 0;
inline constexpr const char* kDistribution = "normal(0, 1); a product's second factor over sqrt(K); a bias over 4";

/// What one call reads.
struct InputSet {
  CallData data;

  // The rest is for a backward, and is worked out here so that no timed call has to.
  Tensors leaves;                  ///< aliases of all the inputs, for the forward
  Tensors differentiated;          ///< the leaves that need a gradient
  std::vector<std::size_t> roots;  ///< the indices of the outputs into which a gradient comes
};

/// Several sets of inputs, each in memory of its own. The values depend on the arguments alone.
class InputSets {
 public:
  InputSets(const Problem& problem, c10::Device device, int count, bool backward);

  [[nodiscard]] int size() const { return static_cast<int>(sets_.size()); }

  /// The set for the call with this number: the calls rotate over the sets.
  [[nodiscard]] const InputSet& for_call(int call) const { return sets_.at(call % size()); }

  /// Gives the inputs the values that they had before any in-place call.
  void restore() const;

 private:
  /// The operand's values for each set.
  Tensors draw(const Operand& operand, const at::Generator& engine);

  std::vector<InputSet> sets_;
  Tensors memory_;     // what all the drawn tensors lie in
  Tensors originals_;  // for an in-place problem, a copy of the inputs' share of `memory_`
};

}  // namespace fusekit::app
