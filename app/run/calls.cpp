#include "run/calls.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace fusekit::app {
namespace {

Tensors gradients_from(const Tensors& outputs, const InputSet& set, bool retain_graph) {
  if (set.roots.size() == outputs.size()) {
    return torch::autograd::grad(outputs, set.differentiated, set.data.upstream, retain_graph);
  }
  Tensors roots;
  Tensors seeds;
  for (const std::size_t i : set.roots) {
    roots.push_back(outputs[i]);
    seeds.push_back(set.data.upstream[i]);
  }
  return torch::autograd::grad(roots, set.differentiated, seeds, retain_graph);
}

}  // namespace

void Calls::prepare(int count) {
  if (pass_ != Pass::kBackward) return;
  const auto guard = provider_->enter();
  for (auto i = static_cast<int>(forwards_.size()); i < std::min(count, sets_->size()); ++i) {
    forwards_.push_back(provider_->call(sets_->for_call(i).leaves));
  }
}

void Calls::run(int count) const {
  const auto guard = provider_->enter();
  std::vector<Tensors> held(std::min(count, sets_->size()));
  for (int i = 0; i < count; ++i) {
    Tensors& results = held[i % sets_->size()];
    results.clear();
    results = call(i);
  }
}

Tensors Calls::call(int number) const {
  const InputSet& set = sets_->for_call(number);
  if (pass_ == Pass::kForward) return provider_->call(set.data.inputs);
  if (pass_ == Pass::kBackward) return gradients_from(forwards_.at(number % sets_->size()), set, /*retain_graph=*/true);
  Tensors results = provider_->call(set.leaves);
  const Tensors gradients = gradients_from(results, set, /*retain_graph=*/false);
  results.insert(results.end(), gradients.begin(), gradients.end());
  return results;
}

}  // namespace fusekit::app
