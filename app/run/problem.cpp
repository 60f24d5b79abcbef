#include "run/problem.h"

#include <numeric>

namespace fusekit::app {
namespace {

double of_pass(Pass pass, double forward, double backward) {
  return (pass == Pass::kBackward ? 0 : forward) + (pass == Pass::kForward ? 0 : backward);
}

}  // namespace

Operand Operand::as(std::string new_name, double new_usual_size) const {
  Operand copy = *this;
  copy.name = std::move(new_name);
  copy.usual_size = new_usual_size;
  return copy;
}

double Operand::elements() const { return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()); }

double Operand::bytes() const { return elements() * static_cast<double>(c10::elementSize(dtype)); }

double total_bytes(std::span<const Operand> operands) {
  return std::transform_reduce(operands.begin(), operands.end(), 0.0, std::plus(), std::mem_fn(&Operand::bytes));
}

double Problem::bytes(Pass pass) const {
  return of_pass(pass, total_bytes(inputs) + total_bytes(outputs), backward_bytes);
}

double Problem::flops(Pass pass) const { return of_pass(pass, forward_flops, backward_flops); }

double Problem::footprint(Pass pass) const {
  if (pass == Pass::kForward) return in_place ? total_bytes(inputs) : bytes(pass);
  // The forward's inputs are left out, because the backward's bytes may count them already.
  return of_pass(pass, total_bytes(outputs), backward_bytes);
}

at::ScalarType parse_dtype(std::string_view name) {
  if (name == "bf16") return at::kBFloat16;
  if (name == "fp16") return at::kHalf;
  TORCH_CHECK(name == "fp32", "unknown dtype '", name, "'");
  return at::kFloat;
}

}  // namespace fusekit::app
