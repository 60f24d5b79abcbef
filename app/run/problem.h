// One case of one op, as a workload describes it. The driver and the shared tests work from this description alone.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "results/role.h"
#include "run/modes.h"
#include "run/operand.h"

namespace fusekit::app {

using results::Role;
using Tensors = std::vector<at::Tensor>;

/// Maps the inputs to the outputs, both in the Problem's order. Gradients come from autograd.
using Function = std::function<Tensors(const Tensors&)>;

/// One way to compute the op.
struct Provider {
  /// Of a workload's providers that share a name, only the fastest gets a row.
  std::string name;
  Function call;

  /// What the provider runs, for the table. If this is empty, fusekit's ops report their own path.
  std::string path = {};
  bool forward_only = false;

  /// Returns a guard that lives around every call and its backward. May be unset.
  std::function<std::shared_ptr<void>()> scope = {};

  Role role = Role::kCandidate;

  /// False for a candidate whose bits may differ from run to run, as when it adds with atomics.
  bool repeatable = true;

  [[nodiscard]] bool is_candidate() const { return role == Role::kCandidate; }
  [[nodiscard]] bool supports(Pass pass) const { return pass == Pass::kForward || !forward_only; }
  [[nodiscard]] std::shared_ptr<void> enter() const { return scope ? scope() : nullptr; }
};

/// A provider that the candidates are timed against.
Provider baseline(std::string name, Function call, std::string path = {});

/// The error that an op may make before it rounds a result, relative to `Problem::magnitude`.
struct Tolerance {
  double forward = 0;
  double backward = 0;

  /// False where most elements cancel or all share one error, so that a relative norm says nothing.
  bool norm_is_meaningful = true;
};

/// The largest error that an op's contract allows, as the norm of the error over the norm of the reference.
struct ErrorRatios {
  double forward = 0;
  double backward = 0;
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

  /// For an op whose errors are not a few roundings of each element, such as a recurrence. These ratios take the place
  /// of the statistical bounds.
  std::optional<ErrorRatios> error_ratios = std::nullopt;

  /// For an op whose derivative jumps: each output element's distance from the jump, from fp64 inputs, where the
  /// quantity that crosses the jump has a deviation near 1. May be unset.
  Function distance_to_kink = {};

  /// The elements of the largest tensor inside `reference`, if that is larger than every operand and falls into the
  /// same slices, as a loss's logits do.
  double largest_intermediate = 0;

  double longest_sum = 1;  ///< the most terms that any output or gradient adds up

  /// How often a pass rounds a value to the first input's dtype on the way to a result, as a whole layer does with
  /// what goes through memory. The result's own rounding does not count.
  int intermediate_roundings = 0;

  bool in_place = false;            ///< a provider overwrites its inputs
  bool wants_max_abs_diff = false;  ///< our rows give the largest difference from the `torch` provider's outputs
  bool tf32 = false;                ///< LibTorch's TF32 switch is on
  int chained_products = 1;         ///< the most products, each with TF32's error, that go into one result

  double backward_bytes = 0;  ///< the least that the backward reads and writes; the forward's follow from the shapes
  double forward_flops = 0;   ///< of matrix products only
  double backward_flops = 0;

  /// False lets the bits of every candidate differ from run to run.
  bool repeatable = true;

  /// The check also runs each candidate's forward with the first input this many times as large. 1 turns that off.
  double large_factor = 64;

  /// A config's dispatcher ops get each argument of fusekit's op from the input or the option of that name, and a
  /// list's tensors from the inputs NAME[0], NAME[1] and so on. A value given here takes the option's place.
  std::map<std::string, c10::IValue> arguments = {};

  /// Whether any input has a gradient.
  [[nodiscard]] bool has_backward() const;

  /// The least traffic and arithmetic of one call.
  [[nodiscard]] double bytes(Pass pass) const;
  [[nodiscard]] double flops(Pass pass) const;

  /// The least distinct memory that one call touches.
  [[nodiscard]] double footprint(Pass pass) const;
};

}  // namespace fusekit::app
