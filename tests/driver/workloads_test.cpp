// Every provider of every workload agrees with the reference, in all the options.
#include <filesystem>
#include <set>

#include "bench.h"
#include "config/config.h"
#include "run/check.h"

namespace fusekit::app {
namespace {

class Workloads : public OnEachDevice {
 protected:
  /// Checks a benchmark in all dtypes. `rest` is the benchmark's JSON after the op.
  void expect_all_pass(const std::string& op, const std::string& rest) {
    settings.check_only = true;
    const auto rows = run(R"({"op": ")" + op + R"(", "dtypes": ["bf16", "fp16", "fp32"], )" + rest + "}");
    ASSERT_FALSE(rows.empty());
    for (const Row& row : rows) {
      EXPECT_EQ(row.status, Status::kOk) << describe_case(row) << ", " << row.provider << ": " << row.reason;
      EXPECT_TRUE(row.samples_us.empty());
    }
  }
};
FUSEKIT_ON_EACH_DEVICE(Workloads);

const std::string kActivations = R"("activation": ["none", "relu", "leaky_relu", "gelu", "gelu_tanh", "squared_relu",
                                                   "star_relu", "smelu", "silu"])";

TEST_P(Workloads, Norms) {
  for (const char* op : {"rms_norm", "add_rms_norm"}) {
    expect_all_pass(op, R"("passes": ["fwd", "bwd"], "shapes": {"rows": [0, 1, 37], "hidden": [3, 520]},
                           "options": {"eps": [1e-6, 0.5], "weight_offset": [0, 1]})");
    expect_all_pass(op, R"("shapes": {"rows": 37, "hidden": 520}, "options": {"in_place": true})");
  }
}

TEST_P(Workloads, AnFp32Residual) {
  expect_all_pass("add_rms_norm", R"("passes": ["fwd", "bwd"], "shapes": {"rows": [1, 37], "hidden": 520},
                                     "options": {"fp32_residual": true})");
  const auto cases = cases_of(R"({"op": "add_rms_norm", "shapes": {"rows": 1, "hidden": 8},
                                  "options": {"fp32_residual": [false, true]}})");
  EXPECT_EQ(to_string(cases.at(0).params), "rows=1 hidden=8 in_place=false eps=1e-06 weight_offset=0");
  const Problem problem = find_workload("add_rms_norm").problem(cases.at(1), at::kCPU);
  EXPECT_EQ(problem.outputs[0].dtype, at::kBFloat16);
  EXPECT_EQ(problem.outputs[1].dtype, at::kFloat);
  EXPECT_EQ(problem.bytes(Pass::kBackward), 8 * (2 * 2 + 3 * 4 + 2 * 2));
}

TEST_P(Workloads, LayerNorms) {
  for (const char* op : {"layer_norm", "add_layer_norm"}) {
    expect_all_pass(op, R"("passes": ["fwd", "bwd"], "shapes": {"rows": [0, 1, 37], "hidden": [33, 520]},
                           "options": {"bias": [false, true], "mixed_precision": [false, true]})");
  }
}

TEST_P(Workloads, Rope) {
  expect_all_pass("rope", R"("passes": ["fwd", "bwd"],
      "shapes": {"batch": 2, "seq_len": [0, 9], "q_heads": 3, "k_heads": 1, "dim": 64},
      "options": {"norm": [false, true], "interleaved": [false, true], "rotary_dim": [0, 20, 32]})");
}

TEST_P(Workloads, KUpdate) {
  expect_all_pass("k_update",
                  R"("passes": ["fwd", "bwd"], "shapes": {"batch": [1, 9], "seq_len": [0, 5], "dim": [1, 72]})");
}

TEST_P(Workloads, Rwkv7) {
  expect_all_pass("token_mix", R"("passes": "bwd", "shapes": {"batch": 1, "seq_len": [0, 9], "dim": 72},
      "options": {"previous": [false, true], "cu_seqlens": [0, 3], "mixed_precision": [false, true]})");
  for (const char* op : {"wkv7", "rwkv7_mix"}) {
    expect_all_pass(op, R"("passes": "bwd", "shapes": {"batch": 1, "seq_len": [0, 1, 100], "heads": 2, "dim": 16},
        "options": {"state": [false, true], "cu_seqlens": [0, 3], "mixed_precision": true})");
  }
}

TEST_P(Workloads, Cumsum) {
  expect_all_pass("cumsum", R"("passes": ["fwd", "bwd"], "shapes": {"batch": 2, "heads": 3, "seq_len": 70, "dim": 8},
      "options": {"layout": ["bhtd", "bthd", "bhdt"], "reverse": [false, true], "exclusive": [false, true],
                  "chunk_size": [0, 16], "cu_seqlens": [0, 4]})");
  expect_all_pass("cumsum", R"("passes": ["fwd", "bwd"], "shapes": {"batch": 2, "heads": 3, "seq_len": 70, "dim": 64},
      "options": {"algorithm": ["scan", "matmul"], "scale": 0.5, "out_dtype": ["same", "bf16", "fp32"]})");
}

TEST_P(Workloads, Linear) {
  expect_all_pass("linear", R"("passes": ["fwd", "bwd"],
      "shapes": {"batch": 2, "seq_len": 35, "in_features": 72, "out_features": 136},
      "options": {"bias": [false, true], "tf32": [false, true], )" +
                                kActivations + "}");
}

TEST_P(Workloads, Matmul) {
  expect_all_pass("matmul",
                  R"("passes": ["fwd", "bwd"], "shapes": [{"m": 70, "k": 72, "n": 136}, {"m": 1, "k": 5, "n": 1}],
      "options": {"addend": [false, true], )" +
                      kActivations + "}");
}

TEST_P(Workloads, EveryOpPassesInSlices) {
  for (
      const char* benchmark :
      {R"({"op": "add_rms_norm", "shapes": {"rows": 37, "hidden": 72}})",
       R"({"op": "add_layer_norm", "shapes": {"rows": 37, "hidden": 72}})",
       R"({"op": "rope", "shapes": {"batch": 2, "seq_len": 37, "q_heads": 3, "k_heads": 2, "dim": 16}})",
       R"({"op": "k_update", "shapes": {"batch": 2, "seq_len": 37, "dim": 72}})",
       R"({"op": "token_mix", "shapes": {"batch": 2, "seq_len": 9, "dim": 72}, "options": {"previous": true}})",
       R"({"op": "rwkv7_mix", "shapes": {"batch": 2, "seq_len": 19, "heads": 3, "dim": 16}, "options": {"state": true}})",
       R"({"op": "cumsum", "shapes": {"batch": 7, "heads": 3, "seq_len": 70, "dim": 4}, "options": {"cu_seqlens": 4}})",
       R"({"op": "matmul", "shapes": {"m": 37, "k": 72, "n": 72}, "options": {"addend": true, "activation": "relu"}})",
       R"({"op": "linear", "shapes": {"batch": 2, "seq_len": 37, "in_features": 72, "out_features": 72},
            "options": {"bias": true, "activation": "gelu"}})"}) {
    const config::Case item = cases_of(benchmark).at(0);
    const Problem problem = find_workload(item.op).problem(item, device->info().torch);
    EXPECT_EQ(check(*device, problem, /*backward=*/true, /*slice_elements=*/700).front().training.outcome.reason, "");
  }
}

TEST_P(Workloads, EitherSideOfAKinkPassesButNotFarFromIt) {
  const auto add_shifted = [](Problem& problem, const std::string& name, double threshold) {
    problem.providers.push_back({name, [threshold](const Tensors& in) -> Tensors {
                                   const at::Tensor z = in[0].to(at::kFloat).mm(in[1].to(at::kFloat));
                                   const at::Tensor passed = z.mul(z.gt(threshold));
                                   return {z.relu().detach().add(passed.sub(passed.detach())).to(in[0].scalar_type())};
                                 }});
  };
  settings.check_only = true;
  const auto rows = run(R"({"op": "matmul", "passes": "bwd", "shapes": {"m": 128, "k": 32, "n": 128},
                            "options": {"activation": "relu"}})",
                        [&](Problem& problem) {
                          add_shifted(problem, "fused:near", 0x1p-9);
                          add_shifted(problem, "fused:far", 0x1p-6);
                        });
  EXPECT_EQ(row_of(rows, "fused:near", "bwd").status, Status::kOk) << row_of(rows, "fused:near", "bwd").reason;
  EXPECT_EQ(row_of(rows, "fused:far", "bwd").status, Status::kFailed);
}

using GpuWorkloads = Bench;

TEST_F(GpuWorkloads, EachGemmKernelCanHaveARowOfItsOwn) {
  FUSEKIT_NEEDS_GPU();
  open("cuda");
  const auto rows = run(R"({"op": "matmul", "shapes": {"m": 256, "k": 512, "n": 256},
                            "options": {"kernel": ["fallback", "all"]}})");
  EXPECT_TRUE(rows.front().path.starts_with("fallback")) << rows.front().path;
  EXPECT_TRUE(row_of(rows, "cublaslt").timed());
  for (const Row& row : rows) {
    EXPECT_TRUE(row.timed()) << row.provider << ": " << row.reason;
    if (!row.provider.starts_with("fused:")) continue;
    EXPECT_NE(row.path.find(row.provider.substr(row.provider.find(':') + 1)), std::string::npos) << row.path;
  }
}

TEST(Costs, FollowTheShapes) {
  const auto problem_of = [](const std::string& json) {
    const config::Case item = cases_of(json).at(0);
    return find_workload(item.op).problem(item, c10::kCPU);
  };
  const Problem k_update = problem_of(R"({"op": "k_update", "shapes": {"batch": 2, "seq_len": 5, "dim": 8}})");
  EXPECT_EQ(k_update.bytes(Pass::kForward), 2 * (3 * 80 + 8));
  EXPECT_EQ(k_update.bytes(Pass::kBoth), 2 * (8 * 80 + 3 * 8));
  const Problem matmul = problem_of(R"({"op": "matmul", "shapes": {"m": 2, "k": 3, "n": 5}})");
  EXPECT_EQ(matmul.flops(Pass::kForward), 60);
  EXPECT_EQ(matmul.flops(Pass::kBackward), 120);
  EXPECT_EQ(matmul.bytes(Pass::kBoth), 2 * (3 * (6 + 15) + 2 * 10));  // the backward does not read the output
}

TEST(ShippedConfigs, AllExpandAndQuickHasEveryOp) {
  std::set<std::string> in_quick = {"scripted"};  // the CLI tests' op
  for (const auto& entry : std::filesystem::directory_iterator(FUSEKIT_CONFIGS)) {
    const config::Config config = config::load_config(entry.path(), op_specs());
    EXPECT_EQ(config.name, entry.path().stem());
    for (const config::Case& item : config::expand(config)) {
      if (config.name == "quick") in_quick.insert(item.op);
    }
  }
  for (const config::OpSpec& op : op_specs()) EXPECT_TRUE(in_quick.contains(op.name)) << op.name;
}

}  // namespace
}  // namespace fusekit::app
