#include "harness/check.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <limits>
#include <sstream>

#include "fusekit/kernel_paths.h"
#include "harness/compare.h"
#include "harness/poison.h"

namespace fusekit::test {
namespace {

Tensors widened(const Tensors& tensors) {
  Tensors wide;
  for (const at::Tensor& tensor : tensors) wide.push_back(tensor.is_floating_point() ? tensor.to(at::kDouble) : tensor);
  return wide;
}

at::Tensor random_values(const Operand& operand, const at::Generator& generator) {
  const auto options = at::device(generator.device()).dtype(operand.dtype == at::kDouble ? at::kDouble : at::kFloat);
  at::Tensor values = at::empty(operand.sizes, options).normal_(0.0, operand.scale, generator);
  if (operand.uneven_rows) {
    Shape rows = operand.sizes;
    rows.back() = 1;
    values *= at::empty(rows, options).uniform_(0.25, 3.0, generator);
  }
  return values.to(operand.dtype);
}

Result evaluate_with(const Function& function, const Case& c, const Tensors& inputs, const Tensors& upstream) {
  const Tensors variables = leaves(c, inputs);
  Result result{.outputs = function(variables), .gradients = {}};
  result.gradients = differentiate(c, result.outputs, variables, upstream);
  for (at::Tensor& output : result.outputs) output = output.detach();
  return result;
}

/// Gathers the failures among a case's tensors.
class Findings {
 public:
  void add(const std::string& name, const testing::AssertionResult& finding) {
    if (!finding) text_ += "\n    " + name + ": " + finding.message();
  }
  [[nodiscard]] testing::AssertionResult verdict() const {
    return text_.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << text_;
  }

 private:
  std::string text_;
};

/// Whether the memory around and under `after` is as it was for `before`, but for the elements of a written tensor.
testing::AssertionResult untouched(const at::Tensor& after, const at::Tensor& before, bool written) {
  at::Tensor copy = written || after.device() != before.device() ? replicate(after, before.device()) : after;
  if (written) copy.copy_(before);
  return same_bits(storage_of(copy), storage_of(before));
}

}  // namespace

Sample Sample::to(at::Device device) const {
  Sample copy;
  for (const at::Tensor& input : inputs) copy.inputs.push_back(replicate(input, device));
  for (const at::Tensor& gradient : upstream) copy.upstream.push_back(replicate(gradient, device));
  return copy;
}

Sample draw(const Case& c, at::Device device, std::uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(seed);
  Sample sample;
  for (const Operand& input : c.inputs) {
    const at::Tensor values = input.values.defined() ? input.values.to(device) : random_values(input, generator);
    sample.inputs.push_back(values.is_floating_point() ? lay_out(values, input.layout) : values.clone());
  }
  if (!c.has_backward()) return sample;
  for (const Operand& output : c.outputs) {
    at::Tensor values = random_values(output, generator);
    if (c.smooth && sample.upstream.empty()) {
      const at::Tensor mask = c.smooth(widened(sample.inputs));
      values *= output.layout == Layout::Expanded && mask.dim() > 1 ? mask.all(0, /*keepdim=*/true) : mask;
    }
    sample.upstream.push_back(lay_out(values, output.layout));
  }
  return sample;
}

Tensors leaves(const Case& c, const Tensors& inputs) {
  Tensors variables;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    variables.push_back(inputs[i].detach().requires_grad_(c.inputs[i].has_gradient));
  }
  return variables;
}

Tensors differentiate(const Case& c, const Tensors& outputs, const Tensors& inputs, const Tensors& upstream,
                      bool create_graph) {
  Tensors gradients(inputs.size());
  Tensors wanted;
  std::ranges::copy_if(inputs, std::back_inserter(wanted), [](const at::Tensor& x) { return x.requires_grad(); });
  if (wanted.empty()) return gradients;

  Tensors roots;
  Tensors seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!c.outputs[i].has_gradient || !outputs[i].requires_grad()) continue;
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

Result evaluate(const Case& c, const Sample& sample) {
  const auto settings = c.settings ? c.settings() : nullptr;
  return evaluate_with(c.run, c, sample.inputs, sample.upstream);
}

testing::AssertionResult matches_reference(const Case& c, const Sample& sample, const Result& result) {
  const Tensors inputs = widened(sample.inputs);
  Tensors upstream = widened(sample.upstream);
  const Result want = evaluate_with(c.reference, c, inputs, upstream);
  for (at::Tensor& gradient : upstream) gradient = gradient.abs();
  const Result magnitude = evaluate_with(c.magnitude, c, inputs, upstream);

  const auto expanded = [](const Operand& operand) { return operand.layout == Layout::Expanded; };
  const bool check_norm = c.tolerance.norm_is_meaningful && std::ranges::none_of(c.inputs, expanded) &&
                          std::ranges::none_of(c.outputs, expanded);
  const auto judge = [&](const at::Tensor& got, const at::Tensor& wanted, const Operand& operand,
                         const at::Tensor& terms, bool backward) {
    if (got.scalar_type() != operand.dtype) {
      return testing::AssertionFailure() << c10::str("is ", got.scalar_type(), ", wanted ", operand.dtype);
    }
    const double tolerance = backward ? c.tolerance.backward : c.tolerance.forward;
    return within(got, wanted,
                  {.absolute = terms * tolerance,
                   .relative_norm = check_norm ? tolerance : std::numeric_limits<double>::infinity(),
                   .any_non_finite = backward,
                   .underflows = backward ? 8.0 : 1.0});
  };

  Findings findings;
  for (std::size_t i = 0; i < c.outputs.size(); ++i) {
    findings.add(c.outputs[i].name,
                 judge(result.outputs[i], want.outputs[i], c.outputs[i], magnitude.outputs[i], false));
  }
  for (std::size_t i = 0; i < c.inputs.size(); ++i) {
    if (!c.inputs[i].has_gradient) continue;
    findings.add("d_" + c.inputs[i].name,
                 judge(result.gradients[i], want.gradients[i], c.inputs[i], magnitude.gradients[i], true));
  }
  return findings.verdict();
}

testing::AssertionResult same_bits(const Case& c, const Result& got, const Result& want) {
  Findings findings;
  for (std::size_t i = 0; i < c.outputs.size(); ++i) {
    findings.add(c.outputs[i].name, same_bits(got.outputs[i], want.outputs[i]));
  }
  for (std::size_t i = 0; i < c.inputs.size(); ++i) {
    if (c.inputs[i].has_gradient) findings.add("d_" + c.inputs[i].name, same_bits(got.gradients[i], want.gradients[i]));
  }
  return findings.verdict();
}

testing::AssertionResult check(const Case& c, const Sample& sample, at::Device device) {
  const Sample used = sample.to(device);
  Result result;
  {
    const PoisonedAllocations poison(device);
    result = evaluate(c, used);
  }
  if (auto verdict = matches_reference(c, sample, result); !verdict) return verdict;

  Findings findings;
  for (std::size_t i = 0; i < used.inputs.size(); ++i) {
    findings.add("the memory of " + c.inputs[i].name, untouched(used.inputs[i], sample.inputs[i], c.inputs[i].written));
  }
  for (std::size_t i = 0; i < used.upstream.size(); ++i) {
    findings.add("the memory of d_" + c.outputs[i].name, untouched(used.upstream[i], sample.upstream[i], false));
  }
  return findings.verdict();
}

void expect_all(const Cases& cases, const std::function<testing::AssertionResult(const Case&)>& test) {
  constexpr int kReportedInFull = 8;
  ASSERT_FALSE(cases.empty());
  std::ostringstream report;
  int failures = 0;
  for (const Case& c : cases) {
    const PathRecorder recorder;
    testing::AssertionResult verdict = testing::AssertionFailure();
    bool device_lost = false;
    try {
      verdict = test(c);
    } catch (const c10::Error& error) {
      verdict << " threw: " << error.what_without_backtrace();
      device_lost = dynamic_cast<const c10::AcceleratorError*>(&error) != nullptr;
    }
    if (verdict) continue;
    if (++failures <= kReportedInFull || device_lost) {
      std::vector<std::string> paths;
      for (const std::string& path : recorder.paths()) {
        if (std::ranges::count(paths, path) == 0) paths.push_back(path);
      }
      report << "\n  " << c.describe() << " via {" << c10::Join(", ", paths) << "} " << verdict.message();
    }
    if (device_lost) break;  // Every later case would fail with the same error.
  }
  if (failures > 0) ADD_FAILURE() << failures << " of " << cases.size() << " cases failed:" << report.str();
}

void check_all(const Cases& cases, at::Device device) {
  std::uint64_t seed = 0;
  expect_all(cases, [&](const Case& c) { return check(c, draw(c, device, seed++), device); });
}

}  // namespace fusekit::test
