#include "run/inputs.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

namespace fusekit::app {
namespace {

void merge(at::Tensor& first, at::Tensor& second) {
  const at::Tensor both = at::stack({first, second});
  first = both[0].detach();
  second = both[1].detach();
}

}  // namespace

InputSets::InputSets(const Problem& problem, c10::Device device, int count, bool backward) : sets_(count) {
  at::Generator engine = at::globalContext().defaultGenerator(device);
  engine.set_current_seed(kSeed);

  for (const Operand& input : problem.inputs) {
    const Tensors drawn = draw(input, engine);
    for (int i = 0; i < count; ++i) {
      Tensors& inputs = sets_[i].data.inputs;
      inputs.push_back(drawn[i]);
      if (input.lies_before) merge(inputs.back(), inputs.at(*input.lies_before));
    }
  }
  if (problem.in_place) {
    for (const at::Tensor& memory : memory_) originals_.push_back(memory.clone());
  }
  if (!backward) return;
  for (const Operand& output : problem.outputs) {
    const Tensors drawn = draw(output, engine);
    for (int i = 0; i < count; ++i) sets_[i].data.upstream.push_back(drawn[i]);
  }
  for (InputSet& set : sets_) {
    set.leaves = leaves(problem, set.data.inputs);
    for (const at::Tensor& leaf : set.leaves) {
      if (leaf.requires_grad()) set.differentiated.push_back(leaf);
    }
    for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
      if (problem.outputs[i].differentiable()) set.roots.push_back(i);
    }
  }
}

void InputSets::restore() const {
  for (std::size_t i = 0; i < originals_.size(); ++i) memory_[i].copy_(originals_[i]);
}

Tensors InputSets::draw(const Operand& operand, const at::Generator& engine) {
  Tensors drawn(sets_.size());
  if (operand.generator || operand.layout != Layout::Contiguous) {
    for (at::Tensor& tensor : drawn) memory_.push_back(storage_of(tensor = draw_values(operand, engine)));
    return drawn;
  }

  // One slab with a row for each set takes one launch to fill or restore. The rows are padded, so that every set is as
  // well aligned as a tensor of its own would be.
  constexpr std::int64_t kAlignment = 256;
  const std::int64_t elements = c10::multiply_integers(operand.shape);
  const std::int64_t padded = (elements + kAlignment - 1) / kAlignment * kAlignment;
  const at::Tensor slab = at::empty({size(), padded}, at::device(engine.device()).dtype(operand.dtype));
  memory_.push_back(slab.normal_(operand.mean, operand.deviation, engine));
  for (int i = 0; i < size(); ++i) drawn[i] = slab[i].narrow(0, 0, elements).view(operand.shape).detach();
  return drawn;
}

}  // namespace fusekit::app
