#include "workloads/k_update.h"

#include <cmath>

#include "fusekit/ops.h"
#include "k_update/formula.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

Tensors fused(const Tensors& in) { return {k_update(in[0], in[1], in[2])}; }

/// The baseline rounds to the dtype after each step.
Tensors with_addcmul(const Tensors& in) { return {in[0].addcmul(in[0].mul(in[1].sub(1)), in[2])}; }

Tensors reference(const Tensors& in) { return {formula::k_update(in[0], in[1], in[2])}; }

/// Adding 2 turns the formula's `a - 1` into `|a| + 1`.
Tensors magnitude(const Tensors& in) {
  return {formula::k_update(rising_abs(in[0]), rising_abs(in[1]).add(2), rising_abs(in[2]))};
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const Shape shape = {item.params.integer("batch"), item.params.integer("seq_len"), item.params.integer("dim")};
  return k_update_problem(shape, parse_dtype(item.dtype), /*broadcast_ka=*/true);
}

const RegisterWorkload kRegistered({{.name = "k_update", .axes = {"batch", "seq_len", "dim"}}, describe});

}  // namespace

Problem k_update_problem(const Shape& shape, at::ScalarType dtype, bool broadcast_ka) {
  const Operand tokens{.shape = shape, .dtype = dtype, .slice_dim = longest_dim_besides(shape, std::ssize(shape) - 1)};
  Operand ka{.shape = Shape(broadcast_ka ? shape.size() : 1, 1), .dtype = dtype};
  ka.shape.back() = shape.back();
  const double rows = row_count(shape);
  return {
      .inputs = {tokens.as("k", 1), tokens.as("a", 1), ka.as("ka", std::sqrt(rows))},
      .outputs = {tokens.as("the output", 1)},
      .providers = {{"fused", fused}, baseline("torch", with_addcmul, "addcmul")},
      .reference = reference,
      .magnitude = magnitude,
      .tolerance = {.forward = arithmetic_error(dtype, 1), .backward = arithmetic_error(dtype, rows)},
      .longest_sum = rows,
      .backward_bytes = 5 * tokens.bytes() + 2 * ka.bytes(),  // reads k, a and the gradient; writes dk and da
  };
}

}  // namespace fusekit::app
