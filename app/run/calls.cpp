#include "run/calls.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace fusekit::app {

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
  if (pass_ == Pass::kForward) return provider_->call(set.inputs);
  if (pass_ == Pass::kBackward) {
    const Tensors& outputs = forwards_.at(number % sets_->size());
    return torch::autograd::grad(outputs, set.leaves, set.output_grads, /*retain_graph=*/true);
  }
  Tensors results = provider_->call(set.leaves);
  const Tensors gradients = torch::autograd::grad(results, set.leaves, set.output_grads);
  results.insert(results.end(), gradients.begin(), gradients.end());
  return results;
}

}  // namespace fusekit::app
