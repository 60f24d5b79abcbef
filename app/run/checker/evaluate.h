// Runs one of a problem's functions forward and backward.
#pragma once

#include "run/problem.h"

namespace fusekit::app {

/// What one call reads.
struct CallData {
  Tensors inputs;

  /// The gradient that comes in for each output. Empty without a backward.
  Tensors upstream;
};

struct Result {
  Tensors outputs;

  /// One for each input, and undefined for an input without a gradient. Empty without a backward.
  Tensors gradients;
};

/// Aliases of `inputs` that need a gradient where the problem has one.
Tensors leaves(const Problem& problem, const Tensors& inputs);

/// The gradient of each of `inputs` that needs one, from those outputs into which a gradient comes.
Tensors differentiate(const Problem& problem, const Tensors& outputs, const Tensors& inputs, const Tensors& upstream,
                      bool create_graph = false);

/// Calls `function`, and takes the gradients if `data` is for a backward. An in-place function changes `data`.
Result evaluate(const Function& function, const Problem& problem, const CallData& data);

/// Throws unless the result has every tensor that the problem describes, in its shape and dtype.
void require_shapes(const Problem& problem, const Result& result);

/// The outputs, followed by the inputs under the names of their gradients.
std::vector<Operand> result_operands(const Problem& problem);

/// The result's tensors in the order of `result_operands`. A gradient that was not taken is undefined.
Tensors flattened(const Problem& problem, const Result& result);

}  // namespace fusekit::app
