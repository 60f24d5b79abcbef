#include "run/problem.h"

#include <algorithm>

namespace fusekit::app {
namespace {

double of_pass(Pass pass, double forward, double backward) {
  return (pass == Pass::kBackward ? 0 : forward) + (pass == Pass::kForward ? 0 : backward);
}

}  // namespace

Provider baseline(std::string name, Function call, std::string path) {
  return {.name = std::move(name), .call = std::move(call), .path = std::move(path), .role = Role::kBaseline};
}

bool Problem::has_backward() const { return std::ranges::any_of(inputs, &Operand::differentiable); }

double Problem::bytes(Pass pass) const {
  return of_pass(pass, total_bytes(inputs) + total_bytes(outputs), backward_bytes);
}

double Problem::flops(Pass pass) const { return of_pass(pass, forward_flops, backward_flops); }

double Problem::footprint(Pass pass) const {
  if (pass == Pass::kForward) return in_place ? total_bytes(inputs) : bytes(pass);
  // The forward's inputs are left out, because the backward's bytes may count those inputs already.
  return of_pass(pass, total_bytes(outputs), backward_bytes);
}

}  // namespace fusekit::app
