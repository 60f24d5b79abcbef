#include "harness/case.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "run/tf32_switch.h"

namespace fusekit::test {
namespace {

struct Settings {
  Settings(bool tf32, const app::Provider& provider) : tf32_switch(tf32), scope(provider.enter()) {}

  app::Tf32Switch tf32_switch;
  std::shared_ptr<void> scope;
};

}  // namespace

Case::Case(std::string case_label, app::Problem problem)
    : app::Problem(std::move(problem)), label(std::move(case_label)), run(providers.at(0).call) {
  if (tf32 || providers[0].scope) {
    settings = [on = tf32, provider = providers[0]] { return std::make_shared<Settings>(on, provider); };
  }
  providers.clear();
  for (Operand& input : inputs) input.has_gradient = input.differentiable();
}

std::int64_t Case::elements() const {
  double total = 0;
  for (const Operand& input : inputs) total += input.elements();
  for (const Operand& output : outputs) total += output.elements();
  return static_cast<std::int64_t>(total);
}

std::string Case::describe() const {
  std::ostringstream text;
  const auto print = [&](const Operand& operand) {
    text << ' ' << operand.name << '=' << operand.dtype << at::IntArrayRef(operand.shape);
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

}  // namespace fusekit::test
