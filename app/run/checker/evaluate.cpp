#include "run/checker/evaluate.h"

#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace fusekit::app {

Tensors leaves(const Problem& problem, const Tensors& inputs) {
  Tensors variables;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    variables.push_back(inputs[i].detach().requires_grad_(problem.inputs[i].differentiable()));
  }
  return variables;
}

Tensors differentiate(const Problem& problem, const Tensors& outputs, const Tensors& inputs, const Tensors& upstream,
                      bool create_graph) {
  Tensors gradients(inputs.size());
  Tensors wanted;
  std::ranges::copy_if(inputs, std::back_inserter(wanted), [](const at::Tensor& x) { return x.requires_grad(); });
  if (wanted.empty()) return gradients;

  Tensors roots;
  Tensors seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!problem.outputs.at(i).differentiable() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(upstream[i]);
  }
  const Tensors found = roots.empty() ? Tensors(wanted.size())
                                      : torch::autograd::grad(roots, wanted, seeds, /*retain_graph=*/create_graph,
                                                              create_graph, /*allow_unused=*/true);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    const at::Tensor& gradient = found[next++];
    gradients[i] = gradient.defined() ? gradient : at::zeros_like(inputs[i]);
  }
  return gradients;
}

Result evaluate(const Function& function, const Problem& problem, const CallData& data) {
  if (data.upstream.empty() || !problem.has_backward()) return {.outputs = function(data.inputs), .gradients = {}};
  const Tensors variables = leaves(problem, data.inputs);
  Result result{.outputs = function(variables), .gradients = {}};
  result.gradients = differentiate(problem, result.outputs, variables, data.upstream);
  for (at::Tensor& output : result.outputs) output = output.detach();
  return result;
}

void require_shapes(const Problem& problem, const Result& result) {
  TORCH_CHECK(result.outputs.size() == problem.outputs.size(), "expected ", problem.outputs.size(), " results, got ",
              result.outputs.size());
  const std::vector<Operand> operands = result_operands(problem);
  const Tensors tensors = flattened(problem, result);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& wanted = operands[i];
    const at::Tensor& got = tensors[i];
    if (i >= problem.outputs.size() && (result.gradients.empty() || !wanted.differentiable())) continue;
    TORCH_CHECK(got.defined(), wanted.name, " is undefined");
    TORCH_CHECK(got.sizes().equals(wanted.shape) && got.scalar_type() == wanted.dtype, wanted.name, ": expected ",
                wanted.dtype, at::IntArrayRef(wanted.shape), ", got ", got.scalar_type(), got.sizes());
  }
}

std::vector<Operand> result_operands(const Problem& problem) {
  std::vector<Operand> operands = problem.outputs;
  for (const Operand& input : problem.inputs) {
    operands.push_back(input.as("the gradient of " + input.name, input.usual_size));
  }
  return operands;
}

Tensors flattened(const Problem& problem, const Result& result) {
  Tensors tensors = result.outputs;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const bool taken = !result.gradients.empty() && problem.inputs[i].differentiable();
    tensors.push_back(taken ? result.gradients.at(i) : at::Tensor());
  }
  return tensors;
}

}  // namespace fusekit::app
