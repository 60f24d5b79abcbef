// One case of one op, as a workload describes it. The driver checks and times it without knowing the op.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "run/modes.h"

namespace fusekit::app {

using Tensors = std::vector<at::Tensor>;

/// Maps the inputs to the outputs, both in the Problem's order. Gradients come from autograd.
using Function = std::function<Tensors(const Tensors&)>;

/// A contiguous input or output.
struct Operand {
  std::vector<std::int64_t> shape;
  at::ScalarType dtype = at::kFloat;

  /// The dimension along which the case falls into independent slices, so that the check need not hold it whole in
  /// fp64. An input without one, such as a weight, goes to every slice. Every output has one.
  std::optional<std::int64_t> slice_dim = std::nullopt;

  /// An input is drawn from a normal distribution with this mean and deviation.
  double mean = 0;
  double deviation = 1;

  std::string name = {};

  /// The usual size of an output's elements, or of those of an input's gradient. A result of few elements can cancel
  /// to nearly zero by chance, while its rounding errors keep the size of its terms.
  double usual_size = 0;

  /// A copy with this name and usual size.
  [[nodiscard]] Operand as(std::string new_name, double new_usual_size = 0) const;

  [[nodiscard]] double elements() const;
  [[nodiscard]] double bytes() const;
};

double total_bytes(std::span<const Operand> operands);

/// One way to compute the op.
struct Provider {
  /// "fused" or "fused:VARIANT" for ours, anything else for a baseline. Of providers that share a name, only the
  /// fastest gets a row.
  std::string name;
  Function call;

  /// What a baseline runs. Our ops report their own path.
  std::string path = {};
  bool forward_only = false;

  /// Returns a guard that lives around every call and its backward. May be unset.
  std::function<std::shared_ptr<void>()> scope = {};

  [[nodiscard]] bool ours() const { return name.starts_with("fused"); }
  [[nodiscard]] bool supports(Pass pass) const { return pass == Pass::kForward || !forward_only; }
  [[nodiscard]] std::shared_ptr<void> enter() const { return scope ? scope() : nullptr; }
};

struct Problem {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Provider> providers = {};

  /// The op in plain ATen calls. It gets the inputs, or slices of them, in fp64.
  Function reference = {};

  /// For an op whose derivative jumps: each output element's distance from the jump, from fp64 inputs, where the
  /// quantity that crosses it has a deviation near 1. May be unset.
  Function distance_to_kink = {};

  double longest_sum = 1;           ///< the most terms that any output or gradient adds up
  bool in_place = false;            ///< a provider overwrites its inputs
  bool wants_max_abs_diff = false;  ///< our rows give the largest difference from the `torch` provider's outputs
  bool tf32 = false;                ///< LibTorch's TF32 switch is on

  double backward_bytes = 0;  ///< the least that the backward reads and writes; the forward's follow from the shapes
  double forward_flops = 0;   ///< of matrix products only
  double backward_flops = 0;

  /// The least traffic and arithmetic of one call.
  [[nodiscard]] double bytes(Pass pass) const;
  [[nodiscard]] double flops(Pass pass) const;

  /// The least distinct memory that one call touches.
  [[nodiscard]] double footprint(Pass pass) const;
};

/// "bf16", "fp16" or "fp32".
at::ScalarType parse_dtype(std::string_view name);

}  // namespace fusekit::app
