#include "run/inputs.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

namespace fusekit::app {
namespace {

/// One row for each set. Rows are padded, so that every set is as well aligned as a tensor of its own would be.
at::Tensor random_slab(const Operand& operand, c10::Device device, int count) {
  constexpr std::int64_t kAlignment = 256;
  const std::int64_t padded = (c10::multiply_integers(operand.shape) + kAlignment - 1) / kAlignment * kAlignment;
  return at::empty({count, padded}, at::device(device).dtype(operand.dtype)).normal_(operand.mean, operand.deviation);
}

at::Tensor row_of(const at::Tensor& slab, int set, const Operand& operand) {
  return slab[set].narrow(0, 0, c10::multiply_integers(operand.shape)).view(operand.shape).detach();
}

}  // namespace

InputSets::InputSets(const Problem& problem, c10::Device device, int count, bool backward) : sets_(count) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  generator.set_current_seed(kSeed);

  for (const Operand& input : problem.inputs) {
    const at::Tensor& slab = slabs_.emplace_back(random_slab(input, device, count));
    if (problem.in_place) originals_.push_back(slab.clone());
    for (int i = 0; i < count; ++i) sets_[i].inputs.push_back(row_of(slab, i, input));
  }
  if (!backward) return;
  for (InputSet& set : sets_) set.leaves = as_leaves(set.inputs);
  for (const Operand& output : problem.outputs) {
    const at::Tensor slab = random_slab(output, device, count);
    for (int i = 0; i < count; ++i) sets_[i].output_grads.push_back(row_of(slab, i, output));
  }
}

void InputSets::restore() const {
  for (std::size_t i = 0; i < originals_.size(); ++i) slabs_[i].copy_(originals_[i]);
}

Tensors as_leaves(const Tensors& tensors) {
  Tensors leaves;
  for (const at::Tensor& tensor : tensors) leaves.push_back(tensor.detach().requires_grad_());
  return leaves;
}

}  // namespace fusekit::app
