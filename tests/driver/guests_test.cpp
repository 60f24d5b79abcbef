// Dispatcher ops that a config names.
#include "run/guests.h"

#include <torch/library.h>

#include "bench.h"
#include "config/config.h"
#include "fusekit/ops.h"

namespace fusekit::app {
namespace {

at::Tensor short_norm(const at::Tensor& x, const at::Tensor& weight) { return rms_norm(x, weight); }

TORCH_LIBRARY(guests_test, library) {
  library.def("short_norm", short_norm);
  library.def("biased", [](const at::Tensor& x, const at::Tensor& weight) { return short_norm(x, weight).mul(1.015); });
  library.def("no_backward(Tensor x, Tensor weight) -> Tensor");
  library.impl("no_backward", c10::DispatchKey::CompositeExplicitAutograd, short_norm);
  library.def("longer(Tensor x, Tensor w, float eps, float offset, int tile=7) -> Tensor",
              [](const at::Tensor& x, const at::Tensor& w, double eps, double offset, std::int64_t tile) {
                return rms_norm(x, w, eps, offset).mul(tile - 6);
              });
  library.def("demanding(Tensor x, Tensor w, float eps, float offset, int tile) -> Tensor");
}

std::string norm_with(const std::string& providers, const std::string& more = "") {
  return R"({"op": "rms_norm", "shapes": {"rows": 16, "hidden": 256}, "providers": {)" + providers + "}" + more + "}";
}

class Guests : public OnEachDevice {
 protected:
  Guests() { settings.check_only = true; }

  /// Gives each case the op that its workload calls as a guest.
  void expect_own_op_passes(std::vector<config::Case> cases) {
    ASSERT_FALSE(cases.empty());
    for (config::Case& item : cases) item.providers = {{"guest", "fusekit::" + item.op}};
    for (const CaseGroup group : group_passes(cases)) {
      const std::vector<Row> rows = run_cases(*device, find_workload(group.front().op), group, settings);
      for (const config::Case& item : group) {
        SCOPED_TRACE(config::describe(item) + ": " + rows.front().reason);
        EXPECT_EQ(row_of(rows, "guest", item.pass).status, Status::kOk) << row_of(rows, "guest", item.pass).reason;
      }
    }
  }
};
FUSEKIT_ON_EACH_DEVICE(Guests);

TEST_P(Guests, EveryWorkloadHandsOverItsOpsArguments) {
  expect_own_op_passes(config::expand(config::load_config(FUSEKIT_CONFIGS "/quick.json", op_specs())));
}

TEST_P(Guests, OptionsReachTheOp) {
  expect_own_op_passes(cases_of(R"(
      {"op": "add_rms_norm", "shapes": {"rows": 3, "hidden": 64}, "options": {"eps": 0.5, "weight_offset": 1}},
      {"op": "linear", "shapes": {"batch": 1, "seq_len": 8, "in_features": 16, "out_features": 8},
       "options": {"bias": [false, true], "residual": true, "activation": "silu"}},
      {"op": "cumsum", "shapes": {"batch": 1, "heads": 2, "seq_len": 40, "dim": 8}, "options": {"layout": "bthd",
       "reverse": true, "chunk_size": [0, 16], "cu_seqlens": [0, 3], "scale": 2, "out_dtype": "fp32"}})"));
}

TEST_P(Guests, AnOpIsACandidateUnlessTheConfigSaysOtherwise) {
  const auto rows = run(norm_with(R"("mine": "guests_test::biased",
                                     "fused2": {"op": "guests_test::biased", "role": "baseline"})"));
  EXPECT_EQ(rows.front().provider, "mine");
  EXPECT_EQ(rows.front().role, Role::kCandidate);
  EXPECT_EQ(rows.front().status, Status::kFailed);
  EXPECT_EQ(row_of(rows, "fused2").role, Role::kBaseline);
  EXPECT_EQ(row_of(rows, "fused2").status, Status::kOk);
  EXPECT_EQ(row_of(rows, "fused2").path, "guests_test::biased");
}

TEST_P(Guests, AnOpMayHaveFewerOrMoreArgumentsAndNoBackward) {
  settings.check_only = false;
  const auto rows = run(norm_with(
      R"("short": "guests_test::short_norm", "long": "guests_test::longer", "forward": "guests_test::no_backward")",
      R"(, "passes": ["fwd", "bwd"])"));
  for (const Row& row : rows) EXPECT_TRUE(row.timed()) << row.provider << ": " << row.reason;
  EXPECT_EQ(std::ranges::count(rows, "short", &Row::provider), 2);
  EXPECT_EQ(std::ranges::count(rows, "long", &Row::provider), 2);
  EXPECT_EQ(std::ranges::count(rows, "forward", &Row::provider), 1);
}

TEST_P(Guests, AnInPlaceOpHasItsResultsInItsInputs) {
  const auto rows = run(R"({"op": "add_rms_norm", "shapes": {"rows": 4, "hidden": 64}, "options": {"in_place": true},
                            "providers": {"mine": "fusekit::add_rms_norm_"}})");
  EXPECT_EQ(row_of(rows, "mine").status, Status::kOk) << row_of(rows, "mine").reason;
}

TEST(Vetting, RefusesAGuestThatDoesNotFit) {
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {norm_with(R"("mine": "nobody::home")"), "no dispatcher op nobody::home"},
      {norm_with(R"("torch": "guests_test::short_norm")"), "already is a provider named 'torch'"},
      {norm_with(R"("mine": "guests_test::short_norm")", R"(, "options": {"eps": 0.5})"), "this case's 'eps'"},
      {norm_with(R"("mine": "guests_test::demanding")"), "needs 'tile'"},
      {norm_with(R"("mine": "aten::rms_norm")"), "cannot take 'weight', a Tensor, as argument 2"}};
  for (const auto& [benchmark, words] : refusals) {
    try {
      vet_guests(cases_of(benchmark), "a.json");
      ADD_FAILURE() << "accepted " << benchmark;
    } catch (const config::ConfigError& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }
}

TEST(Roles, InFusekitsWorkloadsOnlyFusekitsOpsAreCandidates) {
  for (const config::Case& item : config::expand(config::load_config(FUSEKIT_CONFIGS "/quick.json", op_specs()))) {
    for (const Provider& provider : find_workload(item.op).problem(item, c10::kCPU).providers) {
      EXPECT_EQ(provider.is_candidate(), provider.name.starts_with("fused")) << item.op << ": " << provider.name;
    }
  }
}

}  // namespace
}  // namespace fusekit::app
