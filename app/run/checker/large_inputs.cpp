#include "run/checker/large_inputs.h"

#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>
#include <iomanip>
#include <limits>

#include "run/checker/slice.h"

namespace fusekit::app {
namespace {

constexpr double kGrossError = 0.25;
constexpr double kElementsForGrossError = 64;  // fewer can all cancel by chance

double squared_norm(const at::Tensor& tensor) { return std::pow(at::linalg_vector_norm(tensor).item<double>(), 2); }

/// One output of every result against the reference's, a slice at a time.
class GrossComparison {
 public:
  GrossComparison(const Operand& operand, std::size_t index, std::span<const Result> results)
      : operand_(operand), index_(index), results_(results), error_squares_(results.size()) {}

  void add(const at::Tensor& exact, const Slice& slice) {
    if (exact.numel() == 0 || !c10::isFloatingType(operand_.dtype)) return;
    const double largest = operand_.dtype == at::kHalf ? 65504 : std::numeric_limits<float>::max();
    in_range_ = in_range_ && exact.abs().max().item<double>() <= largest / 4;
    exact_squares_ += squared_norm(exact);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      error_squares_[i] += squared_norm(slice.of(results_[i].outputs[index_], operand_).to(at::kDouble).sub(exact));
    }
  }

  [[nodiscard]] bool in_range() const { return in_range_; }

  [[nodiscard]] std::string objection(std::size_t result, bool well_conditioned) const {
    if (!std::isfinite(error_squares_[result])) return "NaN or infinite elements";
    const double smallest = operand_.dtype == at::kHalf ? 0x1p-14 : std::numeric_limits<float>::min();
    const double error =
        std::sqrt(error_squares_[result] / (exact_squares_ + operand_.elements() * smallest * smallest));
    const bool gross = well_conditioned && operand_.elements() >= kElementsForGrossError && error > kGrossError;
    return gross ? c10::str(std::setprecision(2), "relative error ", error) : "";
  }

 private:
  const Operand& operand_;
  std::size_t index_;
  std::span<const Result> results_;
  std::vector<double> error_squares_;
  double exact_squares_ = 0;
  bool in_range_ = true;
};

}  // namespace

bool enlarge_inputs(const Problem& problem, const CallData& data) {
  const Operand& first = problem.inputs.front();
  if (problem.large_factor == 1 || first.generator || !c10::isFloatingType(first.dtype)) return false;
  if (first.dtype == at::kHalf && problem.intermediate_roundings > 0) return false;
  storage_of(data.inputs.front()).mul_(problem.large_factor);
  return true;
}

std::vector<std::string> objections_at_large_inputs(const Problem& problem, const CallData& data,
                                                    std::span<const Result> results, std::int64_t slice_elements) {
  const std::vector<Operand>& outputs = problem.outputs;
  std::vector<GrossComparison> comparisons;
  comparisons.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) comparisons.emplace_back(outputs[i], i, results);

  Tensors totals(outputs.size());  // of the outputs that the slices do not cut
  for (const Slice& slice : slices_of(problem, slice_elements)) {
    const Tensors exact = problem.reference(slice.in_fp64(data.inputs, problem.inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (slice.cuts(outputs[i])) {
        comparisons[i].add(exact[i], slice);
      } else {
        totals[i] = totals[i].defined() ? totals[i].add(exact[i]) : exact[i];
      }
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (totals[i].defined()) comparisons[i].add(totals[i], {});
  }

  std::vector<std::string> objections(results.size());
  if (!std::ranges::all_of(comparisons, &GrossComparison::in_range)) return objections;
  for (std::size_t result = 0; result < results.size(); ++result) {
    for (std::size_t i = 0; i < outputs.size() && objections[result].empty(); ++i) {
      const std::string fault = comparisons[i].objection(result, problem.intermediate_roundings == 0);
      if (fault.empty()) continue;
      objections[result] = c10::str(outputs[i].name, ": wrong on large inputs: ", fault, " when ",
                                    problem.inputs.front().name, " is ", problem.large_factor, " times as large");
    }
  }
  return objections;
}

}  // namespace fusekit::app
