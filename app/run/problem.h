// One case of one op, as a workload describes it. The driver and the shared tests work from this description alone.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "run/modes.h"
#include "run/operand.h"

namespace fusekit::app {

using Tensors = std::vector<at::Tensor>;

/// Maps the inputs to the outputs, both in the Problem's order. Gradients come from autograd.
using Function = std::function<Tensors(const Tensors&)>;

/// One way to compute the op.
struct Provider {
  /// "fused" or "fused:VARIANT" for fusekit's op, anything else for a baseline. Of providers that share a name, only
  /// the fastest gets a row.
  std::string name;
  Function call;

  /// What a baseline runs. fusekit's ops report their own path.
  std::string path = {};
  bool forward_only = false;

  /// Returns a guard that lives around every call and its backward. May be unset.
  std::function<std::shared_ptr<void>()> scope = {};

  [[nodiscard]] bool ours() const { return name.starts_with("fused"); }
  [[nodiscard]] bool supports(Pass pass) const { return pass == Pass::kForward || !forward_only; }
  [[nodiscard]] std::shared_ptr<void> enter() const { return scope ? scope() : nullptr; }
};

/// The error that an op may make before it rounds a result, relative to `Problem::magnitude`.
struct Tolerance {
  double forward = 0;
  double backward = 0;

  /// False where most elements cancel or all share one error, so that a relative norm says nothing.
  bool norm_is_meaningful = true;
};

struct Problem {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;

  /// The shared tests run the first provider, which is fusekit's op.
  std::vector<Provider> providers = {};

  /// The op in plain ATen calls. The reference gets the inputs or slices of them, with floating-point values in fp64.
  Function reference = {};

  /// The reference with every term made positive; run/checker/magnitude.h has helpers. The values and gradients of
  /// this function, times `tolerance`, bound each element's error. May be unset, which leaves the statistical bounds.
  Function magnitude = {};
  Tolerance tolerance = {};

  /// For an op whose derivative jumps: each output element's distance from the jump, from fp64 inputs, where the
  /// quantity that crosses the jump has a deviation near 1. May be unset.
  Function distance_to_kink = {};

  double longest_sum = 1;  ///< the most terms that any output or gradient adds up

  /// How often a pass rounds a value to the first input's dtype on the way to a result, as a whole layer does with
  /// what goes through memory. The result's own rounding does not count.
  int intermediate_roundings = 0;

  bool in_place = false;            ///< a provider overwrites its inputs
  bool wants_max_abs_diff = false;  ///< our rows give the largest difference from the `torch` provider's outputs
  bool tf32 = false;                ///< LibTorch's TF32 switch is on

  double backward_bytes = 0;  ///< the least that the backward reads and writes; the forward's follow from the shapes
  double forward_flops = 0;   ///< of matrix products only
  double backward_flops = 0;

  /// Whether any input has a gradient.
  [[nodiscard]] bool has_backward() const;

  /// The least traffic and arithmetic of one call.
  [[nodiscard]] double bytes(Pass pass) const;
  [[nodiscard]] double flops(Pass pass) const;

  /// The least distinct memory that one call touches.
  [[nodiscard]] double footprint(Pass pass) const;
};

}  // namespace fusekit::app
