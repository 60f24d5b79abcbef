#include "run/check.h"

#include <ATen/DeviceAccelerator.h>

#include <algorithm>

#include "run/checker/judge.h"
#include "run/checker/poison.h"
#include "run/inputs.h"

namespace fusekit::app {
namespace {

/// One run of one provider.
struct Trial {
  const Provider* provider = nullptr;
  bool backward = false;
  Verdict* verdict = nullptr;
  Result result = {};
};

Result run_poisoned(const Trial& trial, const Problem& problem, const CallData& data, c10::Device device) {
  const auto guard = trial.provider->enter();
  const PoisonedAllocations poison(device);
  Result result = evaluate(trial.provider->call, problem, {data.inputs, trial.backward ? data.upstream : Tensors()});
  if (device.is_cuda()) at::accelerator::synchronizeDevice(device.index());  // a kernel's fault belongs to this trial
  require_shapes(problem, result);
  if (problem.in_place) {
    for (at::Tensor& output : result.outputs) output = output.clone();
  }
  return result;
}

double max_abs_diff(const Problem& problem, const Result& first, const Result& second, std::int64_t slice_elements) {
  double largest = 0;
  for (const Slice& slice : slices_of(problem, slice_elements)) {
    for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
      const at::Tensor wide = slice.of(first.outputs[i], problem.outputs[i]).to(at::kFloat);
      const at::Tensor difference = wide.sub(slice.of(second.outputs[i], problem.outputs[i]));
      if (difference.numel() > 0) largest = std::max(largest, difference.abs_().max().item<double>());
    }
  }
  return largest;
}

void add_max_abs_diffs(const Problem& problem, const std::vector<Trial>& trials, std::int64_t slice_elements) {
  const auto baseline = std::ranges::find_if(
      trials, [](const Trial& trial) { return trial.provider->name == "torch" && trial.verdict->outcome.ok(); });
  if (baseline == trials.end()) return;
  for (const Trial& trial : trials) {
    if (!trial.provider->is_candidate() || !trial.verdict->outcome.ok()) continue;
    trial.verdict->max_abs_diff = max_abs_diff(problem, trial.result, baseline->result, slice_elements);
  }
}

void judge_trials(const Problem& problem, const CallData& data, const std::vector<Trial>& trials,
                  std::int64_t slice_elements) {
  std::vector<Submission> submissions;
  submissions.reserve(trials.size());
  for (const Trial& trial : trials) {
    submissions.push_back({&trial.result, trial.provider->is_candidate() ? &kEveryBound : &kBaselineBounds});
  }
  const std::vector<Judgement> judgements = judge(problem, data, submissions, slice_elements);
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const auto& [objections, error] = judgements[i];
    if (!objections.empty()) trials[i].verdict->outcome = {results::Status::kFailed, objections.front()};
    trials[i].verdict->error = error;
  }
}

}  // namespace

std::vector<Verdicts> check(Device& device, const Problem& problem, bool backward, std::int64_t slice_elements) {
  std::vector<Verdicts> verdicts(problem.providers.size());
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const Provider& provider = problem.providers[i];
    trials.push_back({&provider, false, &verdicts[i].inference});
    if (backward && !provider.forward_only) trials.push_back({&provider, true, &verdicts[i].training});
  }

  const InputSets sets(problem, device.info().torch, 1, backward);
  const CallData& data = sets.for_call(0).data;
  mute_kinks(problem, data, kEveryBound, slice_elements);
  for (Trial& trial : trials) {
    trial.verdict->outcome = attempt([&] { trial.result = run_poisoned(trial, problem, data, device.info().torch); });
    sets.restore();
  }
  std::erase_if(trials, [](const Trial& trial) { return !trial.verdict->outcome.ok(); });
  judge_trials(problem, data, trials, slice_elements);
  if (problem.wants_max_abs_diff) add_max_abs_diffs(problem, trials, slice_elements);

  for (Verdicts& pair : verdicts) {
    if (!pair.inference.outcome.ok()) pair.training = pair.inference;
  }
  return verdicts;
}

}  // namespace fusekit::app
