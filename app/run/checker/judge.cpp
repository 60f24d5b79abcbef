#include "run/checker/judge.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "run/checker/comparison.h"
#include "run/checker/magnitude.h"

namespace fusekit::app {
namespace {

bool is_statistical(const Problem& problem, const Standard& standard) {
  return standard.statistical || !problem.magnitude;
}

bool is_componentwise(const Problem& problem, const Standard& standard) {
  return standard.componentwise && problem.magnitude;
}

/// The relative error of a result's roundings, which add in quadrature, plus that of the problem's longest sum.
double statistical_unit(const Problem& problem, at::ScalarType dtype, c10::Device device) {
  constexpr double kSteps = 4;  // of arithmetic around the sum, such as rsqrt or erf
  const bool tf32 = problem.tf32 && device.is_cuda() && dtype == at::kFloat;
  const double last = tf32 ? std::sqrt(problem.chained_products) * unit_roundoff(at::kHalf) : unit_roundoff(dtype);
  const double before = std::sqrt(problem.intermediate_roundings) * unit_roundoff(problem.inputs.front().dtype);
  return std::hypot(last, before) + arithmetic_roundoff(dtype) * (kSteps + std::sqrt(problem.longest_sum));
}

/// In the worst case, the intermediate roundings all err in one direction.
double componentwise_tolerance(const Problem& problem, bool gradient) {
  return (gradient ? problem.tolerance.backward : problem.tolerance.forward) +
         problem.intermediate_roundings * unit_roundoff(problem.inputs.front().dtype);
}

/// Repeated rows repeat their errors, which then do not average out.
bool repeats_rows(const Problem& problem) {
  const auto expanded = [](const Operand& operand) { return operand.layout == Layout::Expanded; };
  return std::ranges::any_of(problem.inputs, expanded) || std::ranges::any_of(problem.outputs, expanded);
}

class Judge {
 public:
  Judge(const Problem& problem, const CallData& data, std::span<const Submission> submissions)
      : problem_(problem), data_(data), operands_(result_operands(problem)) {
    for (const auto& [result, standard] : submissions) {
      Entry& entry = entries_.emplace_back(Entry{standard, flattened(problem, *result)});
      for (std::size_t i = 0; i < operands_.size(); ++i) entry.comparisons.emplace_back(bounds(i, *standard));
      needs_magnitude_ |= is_componentwise(problem, *standard);
    }
  }

  void compare(const std::vector<Slice>& slices) {
    // A tensor that the slices do not cut, such as a loss or a weight's gradient, is the sum over the slices.
    Tensors exact_totals(operands_.size());
    Tensors magnitude_totals(operands_.size());
    const auto accumulate = [](at::Tensor& total, const at::Tensor& term) {
      total = total.defined() ? total.add(term) : term;
    };
    for (const Slice& slice : slices) {
      const auto [exact, magnitudes] = references(slice);
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        if (!exact[i].defined()) continue;
        if (slice.cuts(operands_[i])) {
          compare_tensor(i, exact[i], magnitudes[i], slice);
        } else {
          accumulate(exact_totals[i], exact[i]);
          accumulate(magnitude_totals[i], magnitudes[i]);
        }
      }
    }
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (exact_totals[i].defined()) compare_tensor(i, exact_totals[i], magnitude_totals[i], {});
    }
  }

  [[nodiscard]] std::vector<Judgement> judgements() const {
    std::vector<Judgement> all;
    for (const Entry& entry : entries_) {
      Judgement& judgement = all.emplace_back();
      double largest = 0;
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        const std::string objection = entry.comparisons[i].objection();
        if (!objection.empty()) judgement.objections.push_back(operands_[i].name + ": " + objection);
        const double error = entry.comparisons[i].relative_error();
        if (std::isnan(error) || error > largest) largest = error;
      }
      if (std::isfinite(largest)) judgement.error = largest;
    }
    return all;
  }

 private:
  struct Entry {
    const Standard* standard;
    Tensors tensors;
    std::vector<Comparison> comparisons = {};
  };

  [[nodiscard]] Bounds bounds(std::size_t index, const Standard& standard) const {
    constexpr double kUnderflowsInGradient = 8;
    const Operand& operand = operands_[index];
    const bool gradient = index >= problem_.outputs.size();
    Bounds bounds{.dtype = operand.dtype, .usual_size = operand.usual_size, .shape = operand.shape};
    if (standard.allows_non_finite) bounds.non_finite = gradient ? NonFinite::kEitherKind : NonFinite::kSameAsReference;
    if (const std::optional<ErrorRatios>& ratios = problem_.error_ratios) {
      // An element's error follows the size of its head and token, which can be many times the tensor's usual size.
      constexpr double kUnevenness = 8;
      bounds.unit = standard.slack * (gradient ? ratios->backward : ratios->forward) / kNormUnits;
      bounds.unevenness = kUnevenness;
    } else if (is_statistical(problem_, standard)) {
      // A baseline's fp32 result, such as a loss, may come from values that it rounded to the inputs' dtype.
      const at::ScalarType inputs = problem_.inputs.front().dtype;
      const bool narrower = !standard.componentwise && c10::isFloatingType(inputs) &&
                            unit_roundoff(inputs) > unit_roundoff(operand.dtype);
      bounds.unit =
          standard.slack * statistical_unit(problem_, narrower ? inputs : operand.dtype, data_.inputs.front().device());
    }
    if (is_componentwise(problem_, standard)) {
      bounds.tolerance = componentwise_tolerance(problem_, gradient);
      if (problem_.tolerance.norm_is_meaningful && !repeats_rows(problem_)) bounds.norm_tolerance = *bounds.tolerance;
      if (gradient) bounds.underflows = kUnderflowsInGradient;
    }
    return bounds;
  }

  /// The reference's tensors and their magnitudes for one slice, in the order of `operands_`.
  [[nodiscard]] std::pair<Tensors, Tensors> references(const Slice& slice) const {
    CallData wide{slice.in_fp64(data_.inputs, problem_.inputs), slice.in_fp64(data_.upstream, problem_.outputs)};
    const Tensors exact = flattened(problem_, evaluate(problem_.reference, problem_, wide));
    TORCH_CHECK(exact.size() == operands_.size(), "the reference must return ", problem_.outputs.size(), " outputs");
    if (!needs_magnitude_) return {exact, Tensors(exact.size())};
    for (at::Tensor& gradient : wide.upstream) gradient = gradient.abs();
    return {exact, flattened(problem_, evaluate(problem_.magnitude, problem_, wide))};
  }

  void compare_tensor(std::size_t index, const at::Tensor& exact, const at::Tensor& magnitude, const Slice& slice) {
    const Operand& operand = operands_[index];
    std::map<const Standard*, Expected> expected;
    for (auto& [standard, tensors, comparisons] : entries_) {
      if (!tensors[index].defined()) continue;
      const at::Tensor got = slice.of(tensors[index], operand);
      TORCH_CHECK(got.sizes() == exact.sizes(), operand.name, ": the reference has shape ", exact.sizes(), ", not ",
                  got.sizes());
      const auto shared = expected.try_emplace(standard, exact, magnitude, bounds(index, *standard)).first;
      comparisons[index].add(got, shared->second, slice.origin_in(operand));
    }
  }

  const Problem& problem_;
  const CallData& data_;
  std::vector<Operand> operands_;  // the outputs, then the gradients
  std::vector<Entry> entries_;
  bool needs_magnitude_ = false;
};

/// For each output, true where the error that `standard` allows could carry a value across a kink.
Tensors near_kinks(const Problem& problem, const Tensors& inputs, const Standard& standard) {
  constexpr double kKinkUnits = 8;
  constexpr double kBeyondFiniteDifferences = 1e-4;
  const bool statistical = is_statistical(problem, standard);
  const Tensors magnitudes = statistical ? Tensors() : problem.magnitude(inputs);
  Tensors near = problem.distance_to_kink(inputs);
  for (std::size_t i = 0; i < near.size(); ++i) {
    const at::Tensor distance = near[i].abs();
    if (statistical) {
      near[i] = distance.lt(kKinkUnits * statistical_unit(problem, problem.outputs[i].dtype, distance.device()));
    } else {
      const double tolerance = componentwise_tolerance(problem, /*gradient=*/false);
      near[i] = distance.le(magnitudes[i].mul(tolerance).add(kBeyondFiniteDifferences));
    }
  }
  return near;
}

}  // namespace

std::vector<Judgement> judge(const Problem& problem, const CallData& data, std::span<const Submission> submissions,
                             std::int64_t slice_elements) {
  if (submissions.empty()) return {};
  Judge judge(problem, data, submissions);
  judge.compare(slices_of(problem, slice_elements));
  return judge.judgements();
}

void mute_kinks(const Problem& problem, const CallData& data, const Standard& standard, std::int64_t slice_elements) {
  if (!problem.distance_to_kink || data.upstream.empty()) return;
  for (const Slice& slice : slices_of(problem, slice_elements)) {
    const Tensors near = near_kinks(problem, slice.in_fp64(data.inputs, problem.inputs), standard);
    for (std::size_t i = 0; i < near.size(); ++i) {
      const at::Tensor gradient = slice.of(data.upstream[i], problem.outputs[i]);
      if (gradient.dim() > 1 && gradient.stride(0) == 0) {
        gradient.select(0, 0).masked_fill_(near[i].any(0), 0);  // all rows share this memory
      } else {
        gradient.masked_fill_(near[i], 0);
      }
    }
  }
}

}  // namespace fusekit::app
