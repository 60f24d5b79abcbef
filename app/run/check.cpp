#include "run/check.h"

#include <ATen/ops/sub.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <cmath>

#include "run/comparison.h"
#include "run/inputs.h"

namespace fusekit::app {
namespace {

/// Baselines round after every step, so they fail only when they are plainly wrong.
constexpr double kBaselineSlack = 8;

/// How many error units from a kink a value may land on its other side.
constexpr double kKinkUnits = 8;

struct Slice {
  std::int64_t start = 0;
  std::int64_t length = 0;

  [[nodiscard]] at::Tensor of(const at::Tensor& tensor, const Operand& operand) const {
    return operand.slice_dim ? tensor.narrow(*operand.slice_dim, start, length) : tensor;
  }

  [[nodiscard]] Tensors in_fp64(const Tensors& tensors, const std::vector<Operand>& operands) const {
    Tensors exact;
    for (std::size_t i = 0; i < tensors.size(); ++i) exact.push_back(of(tensors[i], operands[i]).to(at::kDouble));
    return exact;
  }
};

/// One run of one provider.
struct Trial {
  const Provider* provider = nullptr;
  bool backward = false;
  Verdict* verdict = nullptr;
  Tensors results = {};  // the outputs, then any gradients; empty if the provider threw
  std::vector<Comparison> comparisons = {};
};

/// The outputs, followed by the gradients of all inputs if `output_grads` has any.
Tensors evaluate(const Function& function, const Tensors& inputs, const Tensors& output_grads) {
  if (output_grads.empty()) return function(inputs);
  const Tensors leaves = as_leaves(inputs);
  Tensors results = function(leaves);
  const Tensors gradients = torch::autograd::grad(results, leaves, output_grads);
  for (at::Tensor& output : results) output = output.detach();
  results.insert(results.end(), gradients.begin(), gradients.end());
  return results;
}

class Checker {
 public:
  Checker(Device& device, const Problem& problem, bool backward, std::int64_t slice_elements)
      : device_(device),
        problem_(problem),
        sets_(problem, device.info().torch, 1, backward),
        results_(problem.outputs) {
    for (Operand gradient : problem.inputs) {
      gradient.name = "the gradient of " + gradient.name;
      results_.push_back(std::move(gradient));
    }
    cut(slice_elements);
    if (backward && problem.distance_to_kink) mute_kinks();
  }

  void run(Trial& trial) const {
    sets_.restore();
    const auto guard = trial.provider->enter();
    Tensors results;
    device_.run_poisoned([&] {
      results = evaluate(trial.provider->call, set().inputs, trial.backward ? set().output_grads : Tensors());
    });
    const std::size_t count = trial.backward ? results_.size() : problem_.outputs.size();
    TORCH_CHECK(results.size() == count, "expected ", count, " results, got ", results.size());
    for (std::size_t i = 0; i < count; ++i) {
      const Operand& wanted = results_[i];
      TORCH_CHECK(results[i].sizes().equals(wanted.shape) && results[i].scalar_type() == wanted.dtype, wanted.name,
                  ": expected ", wanted.dtype, at::IntArrayRef(wanted.shape), ", got ", results[i].scalar_type(),
                  results[i].sizes());
      if (problem_.in_place) results[i] = results[i].clone();
    }
    trial.comparisons.resize(count);
    trial.results = std::move(results);
  }

  void compare(std::vector<Trial>& trials) const {
    sets_.restore();
    const auto compare_result = [&](std::size_t i, const at::Tensor& exact, const Slice& slice) {
      const Expected expected(exact, results_[i]);
      for (Trial& trial : trials) {
        if (i < trial.results.size()) trial.comparisons[i].add(slice.of(trial.results[i], results_[i]), expected);
      }
    };

    Tensors totals(results_.size());  // the gradients of inputs that all slices share
    for (const Slice& slice : slices_) {
      const Tensors exact = evaluate(problem_.reference, slice.in_fp64(set().inputs, problem_.inputs),
                                     slice.in_fp64(set().output_grads, problem_.outputs));
      for (std::size_t i = 0; i < exact.size(); ++i) {
        if (results_[i].slice_dim) {
          compare_result(i, exact[i], slice);
        } else {
          totals[i] = totals[i].defined() ? totals[i].add(exact[i]) : exact[i];
        }
      }
    }
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (totals[i].defined()) compare_result(i, totals[i], {});
    }
  }

  void judge(const Trial& trial) const {
    Verdict& verdict = *trial.verdict;
    double largest = 0;
    for (std::size_t i = 0; i < trial.comparisons.size(); ++i) {
      const double unit = unit_of(results_[i]) * (trial.provider->ours() ? 1 : kBaselineSlack);
      const std::string objection = trial.comparisons[i].objection(unit);
      if (!objection.empty() && verdict.outcome.ok()) {
        verdict.outcome = {results::Status::kFailed, results_[i].name + ": " + objection};
      }
      const double error = trial.comparisons[i].relative_error();
      if (std::isnan(error) || error > largest) largest = error;
    }
    if (std::isfinite(largest)) verdict.error = largest;
  }

  [[nodiscard]] double max_abs_diff(const Trial& first, const Trial& second) const {
    double largest = 0;
    for (const Slice& slice : slices_) {
      for (std::size_t i = 0; i < problem_.outputs.size(); ++i) {
        const at::Tensor widened = slice.of(first.results[i], results_[i]).to(at::kFloat);
        const at::Tensor difference = at::sub(widened, slice.of(second.results[i], results_[i]));
        if (difference.numel() > 0) largest = std::max(largest, difference.abs_().max().item<double>());
      }
    }
    return largest;
  }

 private:
  [[nodiscard]] const InputSet& set() const { return sets_.for_call(0); }

  [[nodiscard]] double unit_of(const Operand& operand) const {
    return error_unit(problem_, operand.dtype, device_.info().torch);
  }

  void cut(std::int64_t slice_elements) {
    double largest = 1;
    for (const Operand& operand : results_) largest = std::max(largest, operand.slice_dim ? operand.elements() : 0);
    const Operand& output = problem_.outputs.front();
    const std::int64_t extent = output.shape.at(output.slice_dim.value_or(0));
    const double share = std::min(1.0, static_cast<double>(slice_elements) / largest);
    const auto step = std::max<std::int64_t>(1, std::llround(share * static_cast<double>(extent)));
    for (std::int64_t start = 0; start == 0 || start < extent; start += step) {
      slices_.push_back({start, std::min(step, extent - start)});
    }
  }

  /// Within rounding of a kink either derivative is right. A zero incoming gradient there makes both give the same
  /// result, so the bounds need not widen.
  void mute_kinks() const {
    for (const Slice& slice : slices_) {
      const Tensors distances = problem_.distance_to_kink(slice.in_fp64(set().inputs, problem_.inputs));
      for (std::size_t i = 0; i < distances.size(); ++i) {
        const at::Tensor near = distances[i].abs().lt(kKinkUnits * unit_of(results_[i]));
        slice.of(set().output_grads[i], results_[i]).masked_fill_(near, 0);
      }
    }
  }

  Device& device_;
  const Problem& problem_;
  InputSets sets_;
  std::vector<Operand> results_;  // the outputs, then the gradients
  std::vector<Slice> slices_;
};

}  // namespace

std::vector<Verdicts> check(Device& device, const Problem& problem, bool backward, std::int64_t slice_elements) {
  std::vector<Verdicts> verdicts(problem.providers.size());
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const Provider& provider = problem.providers[i];
    trials.push_back({&provider, false, &verdicts[i].inference});
    if (backward && !provider.forward_only) trials.push_back({&provider, true, &verdicts[i].training});
  }

  const Checker checker(device, problem, backward, slice_elements);
  for (Trial& trial : trials) trial.verdict->outcome = attempt([&] { checker.run(trial); });
  std::erase_if(trials, [](const Trial& trial) { return trial.results.empty(); });
  if (!trials.empty()) checker.compare(trials);
  for (const Trial& trial : trials) checker.judge(trial);

  const auto baseline = std::ranges::find_if(
      trials, [](const Trial& trial) { return trial.provider->name == "torch" && trial.verdict->outcome.ok(); });
  for (const Trial& trial : trials) {
    if (!problem.wants_max_abs_diff || baseline == trials.end()) break;
    if (!trial.provider->ours() || !trial.verdict->outcome.ok()) continue;
    trial.verdict->max_abs_diff = checker.max_abs_diff(trial, *baseline);
  }

  for (Verdicts& pair : verdicts) {
    if (!pair.inference.outcome.ok()) pair.training = pair.inference;
  }
  return verdicts;
}

}  // namespace fusekit::app
