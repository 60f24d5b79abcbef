#include "harness/check.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <sstream>

#include "fusekit/kernel_paths.h"
#include "harness/compare.h"
#include "run/checker/judge.h"

namespace fusekit::test {
namespace {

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

/// Whether `after`'s whole storage still equals `before`'s, except for the elements of a written tensor.
testing::AssertionResult untouched(const at::Tensor& after, const at::Tensor& before, bool written) {
  at::Tensor copy = written || after.device() != before.device() ? app::replicate(after, before.device()) : after;
  if (written) copy.copy_(before);
  return same_bits(storage_of(copy), storage_of(before));
}

}  // namespace

Sample Sample::to(at::Device device) const {
  Sample copy;
  for (const at::Tensor& input : inputs) copy.inputs.push_back(app::replicate(input, device));
  for (const at::Tensor& gradient : upstream) copy.upstream.push_back(app::replicate(gradient, device));
  return copy;
}

Sample draw(const Case& c, at::Device device, std::uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(seed);
  Sample sample;
  for (const Operand& input : c.inputs) sample.inputs.push_back(draw_values(input, generator));
  if (!c.has_backward()) return sample;
  for (const Operand& output : c.outputs) sample.upstream.push_back(draw_values(output, generator));
  mute_kinks(c, sample, app::kSkewedDataBounds);
  return sample;
}

Result evaluate(const Case& c, const Sample& sample) {
  const auto settings = c.settings ? c.settings() : nullptr;
  return app::evaluate(c.run, c, sample);
}

testing::AssertionResult matches_reference(const Case& c, const Sample& sample, const Result& result) {
  if (c.has_backward() && result.gradients.empty()) return testing::AssertionFailure() << "has no gradients";
  require_shapes(c, result);
  const std::array submissions = {app::Submission{&result, &app::kSkewedDataBounds}};
  const std::vector<std::string> objections = judge(c, sample, submissions).front().objections;
  if (objections.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\n    " << c10::Join("\n    ", objections);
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
