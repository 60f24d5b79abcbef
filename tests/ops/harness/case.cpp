#include "harness/case.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace fusekit::test {

bool Case::has_backward() const { return std::ranges::any_of(inputs, &Operand::has_gradient); }

std::int64_t Case::elements() const {
  std::int64_t total = 0;
  for (const Operand& input : inputs) total += c10::multiply_integers(input.sizes);
  for (const Operand& output : outputs) total += c10::multiply_integers(output.sizes);
  return total;
}

std::string Case::describe() const {
  std::ostringstream text;
  const auto print = [&](const Operand& operand) {
    text << ' ' << operand.name << '=' << operand.dtype << at::IntArrayRef(operand.sizes);
    if (operand.layout != Layout::Contiguous) text << ':' << to_string(operand.layout);
    if (has_backward() && !operand.has_gradient) text << ":no-grad";
  };
  text << label;
  std::ranges::for_each(inputs, print);
  if (has_backward()) {
    text << ", gradient of";
    std::ranges::for_each(outputs, print);
  }
  return text.str();
}

Case Case::forward_only() const {
  Case copy = *this;
  for (Operand& input : copy.inputs) input.has_gradient = false;
  return copy;
}

void Case::set_layout(Operand& operand, Layout layout) {
  if (!operand.written || layout != Layout::Expanded) operand.layout = layout;
}

double unit_roundoff(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBFloat16:
      return 0x1p-8;
    case at::kHalf:
      return 0x1p-11;
    case at::kFloat:
      return 0x1p-24;
    default:
      return 0x1p-53;
  }
}

// The roundings of a long sum add up like a random walk. The worst case, linear in `terms`, would hide real faults.
double arithmetic_error(at::ScalarType dtype, std::int64_t terms) {
  constexpr double kOperations = 16;
  return unit_roundoff(dtype == at::kDouble ? at::kDouble : at::kFloat) * (kOperations + std::sqrt(terms));
}

at::Tensor with_slope_of(const at::Tensor& value, const at::Tensor& carrier) {
  return value.detach() + (carrier - carrier.detach());
}

at::Tensor rising_abs(const at::Tensor& x) { return with_slope_of(x.abs(), x); }

}  // namespace fusekit::test
