// One call of an op, described so fully that the suite can draw its inputs, run it and judge the result.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/layout.h"

namespace fusekit::test {

using Shape = std::vector<std::int64_t>;
using Tensors = std::vector<at::Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

/// An input, or an output together with the gradient that comes in for it.
struct Operand {
  std::string name;
  Shape sizes;
  at::ScalarType dtype = at::kFloat;
  Layout layout = Layout::Contiguous;
  /// For an input, whether its gradient is asked for. For an output, whether one comes in.
  bool has_gradient = true;
  /// The standard deviation of the random values.
  double scale = 1.0;
  /// Gives each row a scale of its own, so that a statistic taken from the wrong row shows.
  bool uneven_rows = false;
  /// Whether the op writes to this input.
  bool written = false;
  /// Fixed values instead of random ones.
  at::Tensor values = {};
};

/// The error that an op may make before it rounds a result, relative to the terms that the result sums.
struct Tolerance {
  double forward = 0.0;
  double backward = 0.0;
  /// False where most elements cancel or all share one error, so that a relative norm says nothing.
  bool norm_is_meaningful = true;
};

struct Case {
  /// The op and its options. Messages add the operands.
  std::string label;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// Calls fusekit.
  Function run;
  /// The same formula in plain ATen, on fp64 inputs. Autograd supplies its gradients.
  Function reference;
  /// The formula with every term made positive. Its values and its gradients scale the tolerance per element.
  Function magnitude;
  Tolerance tolerance;
  /// If set, a mask of the first output that is false where rounding could cross a kink. No gradient comes in there.
  std::function<at::Tensor(const Tensors&)> smooth = nullptr;
  /// If set, applies process-wide settings for as long as its result lives.
  std::function<std::shared_ptr<void>()> settings = nullptr;
  /// Whether TMA may write one of the results. initcheck does not see such writes.
  bool stores_by_tma = false;

  [[nodiscard]] bool has_backward() const;
  /// The elements of all inputs and outputs.
  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::string describe() const;
  /// This case with no gradient asked for.
  [[nodiscard]] Case forward_only() const;
  /// Sets a layout, unless the op could not write to it.
  static void set_layout(Operand& operand, Layout layout);
};

using Cases = std::vector<Case>;

/// The largest relative error of one rounding to `dtype`.
double unit_roundoff(at::ScalarType dtype);

/// The relative error of a few operations and a sum of `terms` terms, in the arithmetic that an op uses for `dtype`.
double arithmetic_error(at::ScalarType dtype, std::int64_t terms);

/// For `Case::magnitude`: `value`, with the derivative that `carrier` has.
at::Tensor with_slope_of(const at::Tensor& value, const at::Tensor& carrier);

/// For `Case::magnitude`: `|x|`, with derivative +1 everywhere.
at::Tensor rising_abs(const at::Tensor& x);

}  // namespace fusekit::test
