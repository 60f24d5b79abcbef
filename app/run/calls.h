// Calls of one provider in one pass, rotating over sets of inputs.
#pragma once

#include <vector>

#include "run/inputs.h"
#include "run/problem.h"

namespace fusekit::app {

class Calls {
 public:
  Calls(const Provider& provider, Pass pass, const InputSets& sets) : provider_(&provider), pass_(pass), sets_(&sets) {}

  /// Runs the forwards that `run(count)` needs in a `bwd` pass, which must not be timed.
  void prepare(int count);

  /// A call's results live until the same set of inputs comes round again, so outputs rotate as inputs do.
  void run(int count) const;

 private:
  [[nodiscard]] Tensors call(int number) const;

  const Provider* provider_;
  Pass pass_;
  const InputSets* sets_;
  std::vector<Tensors> forwards_;  // for each set
};

}  // namespace fusekit::app
