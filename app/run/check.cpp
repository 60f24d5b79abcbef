#include "run/check.h"

#include <ATen/DeviceAccelerator.h>

#include <algorithm>
#include <utility>

#include "run/checker/bits.h"
#include "run/checker/guard_bands.h"
#include "run/checker/judge.h"
#include "run/checker/large_inputs.h"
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

void object(Verdict& verdict, const std::string& objection) {
  if (verdict.outcome.ok() && !objection.empty()) verdict.outcome = {results::Status::kFailed, objection};
}

/// Runs providers on one set of inputs, in poisoned and guarded memory, and puts the inputs back after each call.
class Rig {
 public:
  Rig(const Problem& problem, const CallData& data, c10::Device device)
      : problem_(problem), data_(data), device_(device), snapshot_(problem, data) {}

  /// The result counts only if the trial's verdict is still ok afterwards.
  [[nodiscard]] Result run(const Trial& trial) const {
    Result result;
    std::string trespass;
    synchronize();  // the inputs must be ready for a provider that uses a stream of its own
    trial.verdict->outcome = attempt_step(trial.provider->name, [&] {
      const auto guard = trial.provider->enter();
      const PoisonedAllocations poison(device_);
      const GuardBands bands(device_);
      result = evaluate(trial.provider->call, problem_, {data_.inputs, trial.backward ? data_.upstream : Tensors()});
      synchronize();  // a kernel's fault belongs to this trial
      require_shapes(problem_, result);
      trespass = overrun_in(result, bands);
      if (trespass.empty()) trespass = snapshot_.objection();
      if (writes_inputs()) {
        for (at::Tensor& output : result.outputs) output = output.clone();
      }
    });
    object(*trial.verdict, trespass);
    if (writes_inputs() || !trial.verdict->outcome.ok()) snapshot_.restore();
    return result;
  }

 private:
  void synchronize() const {
    if (device_.is_cuda()) at::accelerator::synchronizeDevice(device_.index());
  }

  [[nodiscard]] bool writes_inputs() const {
    return problem_.in_place || std::ranges::any_of(problem_.inputs, &Operand::written);
  }

  [[nodiscard]] std::string overrun_in(const Result& result, const GuardBands& bands) const {
    const Tensors tensors = flattened(problem_, result);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const std::int64_t bytes = bands.bytes_overrun(tensors[i]);
      if (bytes > 0)
        return c10::str(result_operands(problem_)[i].name, ": ", bytes, " bytes were written past its end");
    }
    return "";
  }

  const Problem& problem_;
  const CallData& data_;
  c10::Device device_;
  InputSnapshot snapshot_;
};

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
    if (!objections.empty()) object(*trials[i].verdict, objections.front());
    trials[i].verdict->error = error;
  }
}

void run_and_judge(const Problem& problem, const CallData& data, c10::Device device, std::vector<Trial>& trials,
                   std::int64_t slice_elements) {
  const Rig rig(problem, data, device);
  for (Trial& trial : trials) trial.result = rig.run(trial);
  std::erase_if(trials, [](const Trial& trial) { return !trial.verdict->outcome.ok(); });
  judge_trials(problem, data, trials, slice_elements);
  if (problem.wants_max_abs_diff) add_max_abs_diffs(problem, trials, slice_elements);

  std::erase_if(trials,
                [](const Trial& trial) { return !trial.provider->is_candidate() || !trial.verdict->outcome.ok(); });
  for (Trial& trial : trials) {
    const Result first = std::exchange(trial.result, {});
    if (!problem.repeatable || !trial.provider->repeatable) continue;
    const Result second = rig.run(trial);
    if (trial.verdict->outcome.ok()) object(*trial.verdict, objection_to_rerun(problem, first, second));
  }
}

void try_large_inputs(const Problem& problem, const CallData& data, c10::Device device, std::vector<Trial> trials,
                      std::int64_t slice_elements) {
  std::erase_if(trials, [](const Trial& trial) { return trial.backward || !trial.verdict->outcome.ok(); });
  if (trials.empty() || !enlarge_inputs(problem, data)) return;
  const Rig rig(problem, data, device);
  std::vector<Verdict*> verdicts;
  std::vector<Result> results;
  for (const Trial& trial : trials) {
    Result result = rig.run(trial);
    if (trial.verdict->outcome.ok()) {
      verdicts.push_back(trial.verdict);
      results.push_back(std::move(result));
    } else {
      trial.verdict->outcome.reason.insert(0, "on large inputs: ");
    }
  }
  const std::vector<std::string> objections = objections_at_large_inputs(problem, data, results, slice_elements);
  for (std::size_t i = 0; i < verdicts.size(); ++i) object(*verdicts[i], objections[i]);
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
  run_and_judge(problem, data, device.info().torch, trials, slice_elements);
  try_large_inputs(problem, data, device.info().torch, std::move(trials), slice_elements);

  for (Verdicts& pair : verdicts) {
    if (!pair.inference.outcome.ok()) pair.training = pair.inference;
  }
  return verdicts;
}

}  // namespace fusekit::app
