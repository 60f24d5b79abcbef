#include "run/checker/bits.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace fusekit::app {
namespace {

/// As integers, a NaN equals itself and the two zeros differ.
at::Tensor as_bits(const at::Tensor& tensor) {
  if (!tensor.is_floating_point()) return tensor;
  const std::int64_t bytes = tensor.element_size();
  return tensor.view(bytes == 8 ? at::kLong : bytes == 4 ? at::kInt : bytes == 2 ? at::kShort : at::kChar);
}

bool same_bits(const at::Tensor& a, const at::Tensor& b) { return as_bits(a).equal(as_bits(b)); }

std::string describe_change(const at::Tensor& before, const at::Tensor& after) {
  const at::Tensor changed = as_bits(before).ne(as_bits(after)).flatten().to(at::kByte);
  auto flat = changed.argmax().item<std::int64_t>();
  Shape index(before.dim());
  for (std::int64_t dim = before.dim() - 1; dim >= 0; flat /= before.size(dim--)) index[dim] = flat % before.size(dim);
  const auto value_in = [&](at::Tensor tensor) {
    for (const std::int64_t position : index) tensor = tensor[position];
    return tensor.item<double>();
  };
  std::ostringstream text;
  text << std::setprecision(9) << changed.sum().item<std::int64_t>() << " of " << changed.numel()
       << " changed, the first at " << at::IntArrayRef(index) << " from " << value_in(before) << " to "
       << value_in(after);
  return text.str();
}

}  // namespace

InputSnapshot::InputSnapshot(const Problem& problem, const CallData& data) {
  const auto add = [&](std::string name, bool may_change, const at::Tensor& live) {
    entries_.push_back({std::move(name), may_change, live, replicate(live, live.device())});
  };
  const bool any_may_change = problem.in_place && std::ranges::none_of(problem.inputs, &Operand::written);
  for (std::size_t i = 0; i < data.inputs.size(); ++i) {
    add("the input " + problem.inputs[i].name, any_may_change || problem.inputs[i].written, data.inputs[i]);
  }
  for (std::size_t i = 0; i < data.upstream.size(); ++i) {
    add("the incoming gradient of " + problem.outputs[i].name, false, data.upstream[i]);
  }
}

std::string InputSnapshot::objection() const {
  for (const auto& [name, may_change, live, copy] : entries_) {
    if (may_change || same_bits(storage_of(live), storage_of(copy))) continue;
    if (same_bits(live, copy)) return "memory beside " + name + " was overwritten";
    return name + " was overwritten: " + describe_change(copy, live);
  }
  return "";
}

void InputSnapshot::restore() const {
  for (const Entry& entry : entries_) storage_of(entry.live).copy_(storage_of(entry.copy));
}

std::string objection_to_rerun(const Problem& problem, const Result& first, const Result& second) {
  const Tensors before = flattened(problem, first);
  const Tensors after = flattened(problem, second);
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!before[i].defined() || same_bits(before[i], after[i])) continue;
    return result_operands(problem)[i].name +
           ": different bits from run to run: " + describe_change(before[i], after[i]);
  }
  return "";
}

}  // namespace fusekit::app
