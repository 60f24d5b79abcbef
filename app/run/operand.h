// An input or output of an op, and how its values are drawn.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "run/layout.h"

namespace fusekit::app {

using Shape = std::vector<std::int64_t>;

struct Operand;

/// Returns values of the operand's shape, in any dtype, taking all randomness from the given engine.
using Generator = std::function<at::Tensor(const Operand&, const at::Generator& engine)>;

/// For an output, the fields on values and layout describe the gradient that comes in.
struct Operand {
  Shape shape;
  at::ScalarType dtype = at::kFloat;

  /// The dimension along which the case falls into independent slices, so that the check need not hold the whole case
  /// in fp64. An input without such a dimension, like a weight, goes to every slice. An output without one, like a
  /// loss, is the sum over the slices. An op whose rows mix names no dimension at all, and is checked whole.
  std::optional<std::int64_t> slice_dim = std::nullopt;

  /// Unless `generator` is set, the values come from a normal distribution with this mean and deviation.
  double mean = 0;
  double deviation = 1;

  /// For an input, the argument's name in the op's schema.
  std::string name = {};

  /// The usual size of an output's elements, or of the elements of an input's gradient. A result of few elements can
  /// cancel to nearly zero by chance, while its rounding errors keep the size of its terms.
  double usual_size = 0;

  Generator generator = {};

  /// False for a constant input, or for an output into which no gradient comes. Integers never have a gradient.
  bool has_gradient = true;

  /// Whether the op writes to this input.
  bool written = false;

  Layout layout = Layout::Contiguous;

  /// An earlier input of the same shape that follows this one in memory, as the halves of a merged weight lie. Both
  /// are contiguous, and are never written.
  std::optional<std::size_t> lies_before = std::nullopt;

  /// A copy with this name and usual size.
  [[nodiscard]] Operand as(std::string new_name, double new_usual_size = 0) const;

  [[nodiscard]] bool differentiable() const { return has_gradient && c10::isFloatingType(dtype); }
  [[nodiscard]] double elements() const;
  [[nodiscard]] double bytes() const;
};

double total_bytes(std::span<const Operand> operands);

/// The product of all dimensions but the last.
double row_count(const Shape& shape);

/// The longest of all dimensions but `whole_dim`: the best `slice_dim` for an op that works along `whole_dim`.
std::optional<std::int64_t> longest_dim_besides(const Shape& shape, std::int64_t whole_dim);

/// "bf16", "fp16", "fp32" or "fp64".
at::ScalarType parse_dtype(std::string_view name);

/// The operand's values in its dtype and layout, on the engine's device.
at::Tensor draw_values(const Operand& operand, const at::Generator& engine);

/// The default generator: normal, with the operand's mean and deviation.
at::Tensor normal_values(const Operand& operand, const at::Generator& engine);

/// Real numbers in `[low, high)`.
Generator uniform_values(double low, double high);

/// Whole numbers in `[low, high)`, such as class labels.
Generator integer_values(std::int64_t low, std::int64_t high);

/// The same values on every draw, such as the offsets of packed sequences.
Generator fixed_values(at::Tensor values);

}  // namespace fusekit::app
