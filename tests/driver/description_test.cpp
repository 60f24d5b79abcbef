// What a workload can say about a case, each shown by a toy op that the driver must check and time.
#include <set>
#include <utility>
#include <vector>

#include "bench.h"
#include "run/check.h"
#include "run/inputs.h"
#include "support/toy_ops.h"

namespace fusekit::app {
namespace {

class Description : public OnEachDevice {
 protected:
  static config::Case case_of(const char* dtype, const char* pass = "fwd") {
    return {"toy", {{"rows", std::int64_t{40}}, {"width", std::int64_t{72}}}, dtype, pass, ""};
  }

  Problem problem_of(Problem (*describe)(const config::Case&, c10::Device), const char* dtype = "bf16") {
    return describe(case_of(dtype), device->info().torch);
  }

  /// The first provider's verdict on its outputs and gradients, from slices of three rows.
  Outcome outcome_of(const Problem& problem) {
    return check(*device, problem, /*backward=*/true, /*slice_elements=*/std::int64_t{3} * 72).front().training.outcome;
  }

  /// The outcome when the first provider gets its inputs through `spoil`.
  Outcome outcome_with(Problem problem, const Function& spoil) {
    Function& call = problem.providers.front().call;
    call = [spoil, right = call](const Tensors& in) { return right(spoil(in)); };
    return outcome_of(problem);
  }
};
FUSEKIT_ON_EACH_DEVICE(Description);

TEST_P(Description, EveryToyIsCheckedAndTimedInEveryPass) {
  for (const Workload& workload : toy::all()) {
    const std::vector cases = {case_of("bf16", "fwd"), case_of("bf16", "bwd"), case_of("bf16", "fwd+bwd")};
    const std::vector<Row> rows = run_cases(*device, workload, cases, settings);
    ASSERT_EQ(rows.size(), cases.size());
    for (const Row& row : rows) EXPECT_TRUE(row.timed()) << workload.spec.name << ' ' << row.pass << ": " << row.reason;
  }
}

TEST_P(Description, EachSetDrawsItsOwnIntegersFromTheGenerator) {
  const InputSets sets(problem_of(toy::loss), device->info().torch, 2, /*backward=*/true);
  const at::Tensor& target = sets.for_call(0).data.inputs[1];
  EXPECT_EQ(target.scalar_type(), at::kLong);
  EXPECT_TRUE(target.ge(0).logical_and(target.lt(72)).all().item<bool>());
  EXPECT_FALSE(target.equal(sets.for_call(1).data.inputs[1]));
  EXPECT_EQ(sets.for_call(0).differentiated.size(), 1U);
}

TEST_P(Description, AScalarOutputIsTheSumOverTheSlices) {
  const Problem problem = problem_of(toy::loss);
  EXPECT_EQ(outcome_of(problem).reason, "");
  const Outcome wrong_labels = outcome_with(problem, [](const Tensors& in) -> Tensors {
    return {in[0], in[1].roll(1)};
  });
  EXPECT_TRUE(wrong_labels.reason.starts_with("the loss: ")) << wrong_labels.reason;
}

TEST_P(Description, AConstantGetsNoGradient) {
  std::vector<std::pair<bool, bool>> needed_gradients;
  const Outcome outcome = outcome_with(problem_of(toy::rotate), [&](const Tensors& in) {
    needed_gradients.emplace_back(in[0].requires_grad(), in[1].requires_grad());
    return in;
  });
  EXPECT_EQ(outcome.reason, "");
  EXPECT_EQ(std::set(needed_gradients.begin(), needed_gradients.end()),
            (std::set{std::pair(false, false), std::pair(true, false)}));
}

TEST_P(Description, NoGradientComesIntoAnOutputWithoutOne) {
  Problem problem = problem_of(toy::rotate);
  problem.outputs.emplace_back(problem.outputs[0].as("a copy of x")).has_gradient = false;
  for (Function* function : {&problem.providers.front().call, &problem.reference}) {
    *function = [rotate = *function](const Tensors& in) -> Tensors { return {rotate(in)[0], in[0].detach().clone()}; };
  }
  const Workload workload{{.name = "toy"}, [&](const config::Case&, c10::Device) { return problem; }};
  const std::vector<Row> rows = run_cases(*device, workload, std::vector{case_of("bf16", "fwd+bwd")}, settings);
  EXPECT_TRUE(rows.at(0).timed()) << rows.at(0).reason;
}

TEST_P(Description, AGeneratorKeepsAnInputInItsDomain) {
  Problem problem = problem_of(toy::rotate);
  problem.inputs[1].generator = nullptr;
  EXPECT_NE(outcome_of(problem).reason.find("NaN"), std::string::npos);
}

TEST_P(Description, RowsThatMixAreCheckedWhole) {
  Problem problem = problem_of(toy::token_shift);
  EXPECT_EQ(outcome_of(problem).reason, "");
  problem.inputs[0].slice_dim = problem.outputs[0].slice_dim = 0;
  EXPECT_EQ(outcome_of(problem).status, Status::kFailed);
}

TEST_P(Description, RoundingsWidenEachBoundByTheirOwnShareAlone) {
  for (const bool with_magnitude : {true, false}) {
    Problem problem = problem_of(toy::chain);
    if (!with_magnitude) problem.magnitude = nullptr;
    EXPECT_EQ(outcome_of(problem).reason, "");
    EXPECT_EQ(outcome_with(problem, [](const Tensors& in) -> Tensors { return {in[0].mul(1.15)}; }).status,
              Status::kFailed);
    problem.intermediate_roundings = 0;
    EXPECT_EQ(outcome_of(problem).status, Status::kFailed);
  }
}

TEST_P(Description, AnInputLiesInItsLayout) {
  Problem problem = problem_of(toy::rotate);
  problem.inputs[0].layout = Layout::Transposed;
  EXPECT_EQ(InputSets(problem, device->info().torch, 1, false).for_call(0).data.inputs[0].stride(0), 1);
  EXPECT_EQ(outcome_of(problem).reason, "");
}

TEST_P(Description, AnMlpsFirstWeightsAreTheHalvesOfOneTensor) {
  const config::Case item =
      cases_of(R"({"op": "mlp", "shapes": {"tokens": 4, "width": 8, "hidden": 5}, "options": {"gated": true}})").at(0);
  const InputSets sets(find_workload(item.op).problem(item, device->info().torch), device->info().torch, 2, true);
  const Tensors& in = sets.for_call(1).leaves;
  EXPECT_TRUE(in[1].is_alias_of(in[3]));
  EXPECT_EQ(in[1].storage_offset(), in[3].numel());
  EXPECT_FALSE(in[1].equal(in[3]));
}

TEST_P(Description, AMagnitudeCatchesAFaultThatTheStatisticalBoundsMiss) {
  const config::Case item = cases_of(R"({"op": "rms_norm", "shapes": {"rows": 40, "hidden": 72}})").at(0);
  Problem problem = find_workload(item.op).problem(item, device->info().torch);
  Function& call = problem.providers.front().call;
  call = [right = call](const Tensors& in) -> Tensors {
    const at::Tensor y = right(in)[0];
    return {with_slope_of(y.masked_fill(y.abs().lt(0x1p-8), 0), y)};  // flushes small results
  };
  EXPECT_EQ(outcome_of(problem).status, Status::kFailed);
  problem.magnitude = nullptr;
  EXPECT_EQ(outcome_of(problem).reason, "");
}

TEST_P(Description, AWrongElementIsNamedByItsPlaceInTheWholeTensor) {
  Problem problem = problem_of(toy::rotate);
  Function& call = problem.providers.front().call;
  call = [right = call](const Tensors& in) {
    Tensors out = right(in);
    out[0].detach()[31][5].add_(1);
    return out;
  };
  EXPECT_NE(outcome_of(problem).reason.find("worst at [31, 5]"), std::string::npos) << outcome_of(problem).reason;
}

// The least that a workload has to say, as docs/architecture.md shows it.

at::Tensor scale_columns(const at::Tensor& x, const at::Tensor& weight) { return x.mul(weight); }

Tensors plain(const Tensors& in) { return {in[0].mul(in[1])}; }
Tensors fused(const Tensors& in) { return {scale_columns(in[0], in[1])}; }

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const std::int64_t rows = item.params.integer("rows");
  const std::int64_t hidden = item.params.integer("hidden");
  const Operand matrix{.shape = {rows, hidden}, .dtype = parse_dtype(item.dtype), .slice_dim = 0};
  const Operand weight{.shape = {hidden}, .dtype = matrix.dtype, .name = "weight"};
  return {
      .inputs = {matrix.as("x"), weight},
      .outputs = {matrix.as("the output")},
      .providers = {{"fused", fused}, baseline("torch", plain)},
      .reference = plain,
      .longest_sum = static_cast<double>(rows),  // the weight's gradient
      .backward_bytes = 3 * matrix.bytes() + 2 * weight.bytes(),
  };
}

TEST_P(Description, TheDocumentedWorkloadRuns) {
  const Workload workload{{.name = "scale_columns", .axes = {"rows", "hidden"}}, describe};
  const std::vector<config::Case> cases = {
      {"scale_columns", {{"rows", std::int64_t{40}}, {"hidden", std::int64_t{72}}}, "bf16", "fwd+bwd", ""}};
  const std::vector<Row> rows = run_cases(*device, workload, cases, settings);
  EXPECT_TRUE(row_of(rows, "fused", "fwd+bwd").timed()) << rows.front().reason;
}

}  // namespace
}  // namespace fusekit::app
