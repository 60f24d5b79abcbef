// The driver as a user meets it: arguments in; exit status, output and files out.
#include "cli/cli.h"

#include <ATen/Parallel.h>
#include <ATen/ops/zeros_like.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "bench.h"
#include "results/files.h"
#include "run/run_command.h"

namespace fusekit::app {
namespace {

namespace fs = std::filesystem;
using results::read_file;

/// What the op `scripted` has been asked to do, and what it does at size 3.
struct Script {
  std::vector<std::int64_t> sizes_run;
  int signal = 0;
  Function ours = {};  ///< if set, what `fused` does at size 3
};

Script& script() {
  static Script instance;
  return instance;
}

Problem scripted(const config::Case& item, c10::Device /*device*/) {
  const std::int64_t size = item.params.integer("size");
  script().sizes_run.push_back(size);
  if (size == 3 && script().signal != 0) std::raise(script().signal);

  const Operand vector{.shape = {size}, .dtype = parse_dtype(item.dtype), .slice_dim = 0};
  const Function right = [](const Tensors& in) -> Tensors { return {in[0].neg()}; };
  const Function wrong = [](const Tensors& in) -> Tensors { return {at::zeros_like(in[0])}; };
  const Function usual = item.params.flag("wrong") ? wrong : right;
  const Function ours = size == 3 && script().ours ? script().ours : usual;
  return {.inputs = {vector.as("x")},
          .outputs = {vector.as("y")},
          .providers = {{"fused", ours}, baseline("torch", right)},
          .reference = right};
}

const RegisterWorkload kRegistered(
    {{.name = "scripted", .axes = {"size"}, .options = {{"wrong", config::OptionType::Bool, false}}}, scripted});

class Cli : public testing::Test {
 protected:
  void SetUp() override {
    script() = {};
    // A death test's child runs this again, and must come to the same folder.
    const std::string folder = testing::TempDir() + "fusekit-cli-" + std::to_string(getpid());
    setenv("FUSEKIT_TEST_FOLDER", folder.c_str(), /*overwrite=*/0);
    folder_ = std::getenv("FUSEKIT_TEST_FOLDER");
    fs::create_directories(folder_);
    write("sweep.json", R"({"benchmarks": [{"op": "scripted", "shapes": {"size": [1, 2, 3, 4]}}]})");
  }

  void TearDown() override { fs::remove_all(folder_); }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ / name; }
  void write(const std::string& name, const std::string& text) const { std::ofstream(path(name)) << text; }

  int fusekit(std::vector<std::string> arguments) {
    std::ostringstream stream;
    const int status = execute(std::move(arguments), stream);
    out = stream.str();
    return status;
  }

  int run(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"run", path("sweep.json"), "--device", "cpu", "--out", path("out")});
    return fusekit(std::move(flags));
  }

  [[nodiscard]] bool printed(const std::string& text) const { return out.find(text) != std::string::npos; }

  std::string out;

 private:
  fs::path folder_;
};

using Sizes = std::vector<std::int64_t>;

TEST_F(Cli, RunPrintsATableAndWritesThreeFiles) {
  EXPECT_EQ(run(), kExitFine);
  EXPECT_TRUE(printed("scripted")) << out;
  for (const char* file : {"out/sweep.json", "out/sweep.csv", "out/sweep.md"}) {
    EXPECT_NE(read_file(path(file)).find("scripted"), std::string::npos) << file;
  }
  EXPECT_EQ(fusekit({"report", path("out"), "--out", path("page")}), kExitFine);
  EXPECT_TRUE(fs::exists(path("page/index.html")));
}

TEST_F(Cli, AFailedCheckExitsWithOneAfterAllCasesHaveRun) {
  EXPECT_EQ(run({"--set", "wrong=true"}), kExitFailed);
  EXPECT_EQ(script().sizes_run, Sizes({1, 2, 3, 4}));
}

TEST_F(Cli, AWrongCallExitsWithTwoAndRunsAndWritesNothing) {
  write("bad.json", R"({"benchmarks": [{"op": "no_such_op"}]})");
  const std::vector<std::vector<std::string>> wrong_flags = {
      {"--nonsense"},       {"--timing", "fast"},     {"--timing", "graph"}, {"--filter", "no such case"},
      {"--set", "width=1"}, {"--set", "size=-1"},     {path("bad.json")},    {path("missing.json")},
      {path("sweep.json")}, {"--profile", "--resume"}};
  for (const auto& flags : wrong_flags) EXPECT_EQ(run(flags), kExitWrongCall) << flags.front();
  for (const char* device : {"tpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:999"}) {
    EXPECT_EQ(fusekit({"run", path("sweep.json"), "--out", path("out"), "--device", device}), kExitWrongCall) << device;
  }
  EXPECT_EQ(fusekit({"run", path("sweep.json"), "--out", path("bad.json/folder")}), kExitWrongCall);
  EXPECT_EQ(fusekit({}), kExitWrongCall);
  EXPECT_EQ(fusekit({"run"}), kExitWrongCall);
  EXPECT_EQ(fusekit({"diff", path("missing.json"), path("missing.json")}), kExitWrongCall);
  EXPECT_TRUE(script().sizes_run.empty());
  EXPECT_FALSE(fs::exists(path("out")));
}

TEST_F(Cli, ListAndHelpExitWithZero) {
  EXPECT_EQ(fusekit({"list"}), kExitFine);
  EXPECT_TRUE(printed("rms_norm") && printed("rows, hidden") && printed("in_place")) << out;
  EXPECT_EQ(fusekit({"run", "--help"}), kExitFine);
  EXPECT_TRUE(printed("--check-only")) << out;
}

TEST_F(Cli, ADryRunListsTheCasesAndRunsNone) {
  EXPECT_EQ(run({"--dry-run", "--set", "size=7,8"}), kExitFine);
  EXPECT_EQ(out, "scripted size=7 wrong=false bf16 fwd\nscripted size=8 wrong=false bf16 fwd\n");
  EXPECT_TRUE(script().sizes_run.empty());
  EXPECT_FALSE(fs::exists(path("out")));

  write("sweep.json", R"({"benchmarks": [{"op": "scripted", "shapes": {"size": 1, "label": "a\u009b2J"}}]})");
  EXPECT_EQ(run({"--dry-run"}), kExitFine);
  EXPECT_EQ(out, "scripted size=1 wrong=false bf16 fwd a 2J\n");
}

TEST_F(Cli, ANarrowedOrUntimedRunLeavesTheFullTableAlone) {
  ASSERT_EQ(run(), kExitFine);
  const std::string full = read_file(path("out/sweep.json"));
  const std::vector<std::vector<std::string>> narrowings = {
      {"--filter", "size=2"}, {"--set", "size=9"}, {"--profile"}, {"--check-only"}};
  for (const auto& flags : narrowings) {
    EXPECT_EQ(run(flags), kExitFine) << flags.front();
    EXPECT_EQ(read_file(path("out/sweep.json")), full) << flags.front();
  }
  EXPECT_TRUE(fs::exists(path("out/sweep.partial.json")));
}

TEST_F(Cli, CtrlCKeepsTheOldTableAndResumeRunsOnlyTheRest) {
  ASSERT_EQ(run(), kExitFine);
  const std::string before = read_file(path("out/sweep.json"));
  script() = {.sizes_run = {}, .signal = SIGINT};
  EXPECT_EQ(run(), kExitInterrupted);
  EXPECT_EQ(read_file(path("out/sweep.json")), before);

  script() = {};
  EXPECT_EQ(run({"--resume"}), kExitFine);
  EXPECT_EQ(script().sizes_run, Sizes({4}));
  EXPECT_EQ(std::ranges::count(read_file(path("out/sweep.csv")), '\n'), 1 + 4 * 2);
}

TEST_F(Cli, ResumeGoesOnAfterAKill) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  script().signal = SIGKILL;
  EXPECT_EXIT(run(), testing::KilledBySignal(SIGKILL), "");
  script() = {};
  EXPECT_EQ(run({"--resume"}), kExitFine);
  EXPECT_EQ(script().sizes_run, Sizes({3, 4}));
}

TEST_F(Cli, ResumeRunsAConfigThatTheInterruptedCallNeverReached) {
  write("later.json", R"({"benchmarks": [{"op": "scripted", "shapes": {"size": 9}}]})");
  ASSERT_EQ(run({path("later.json")}), kExitFine);
  script().signal = SIGINT;
  ASSERT_EQ(run({path("later.json")}), kExitInterrupted);
  script() = {};
  EXPECT_EQ(run({path("later.json"), "--resume"}), kExitFine);
  EXPECT_EQ(script().sizes_run, Sizes({4, 9}));
}

TEST_F(Cli, ResumeRetriesAnErrorAfterEveryCaseThatHasNotRun) {
  write("later.json", R"({"benchmarks": [{"op": "scripted", "shapes": {"size": 9}}]})");
  script().signal = SIGINT;
  script().ours = [](const Tensors&) -> Tensors { throw std::runtime_error("this once"); };
  ASSERT_EQ(run({path("later.json")}), kExitInterrupted);
  script() = {};
  EXPECT_EQ(run({path("later.json"), "--resume"}), kExitFine);
  EXPECT_EQ(script().sizes_run, Sizes({4, 9, 3}));
}

TEST_F(Cli, ResumeRefusesAnotherNumberOfThreads) {
  script().signal = SIGINT;
  ASSERT_EQ(run(), kExitInterrupted);
  const int threads = at::get_num_threads();
  at::set_num_threads(threads + 1);
  EXPECT_EQ(run({"--resume"}), kExitWrongCall);
  at::set_num_threads(threads);
  EXPECT_EQ(run({"--resume"}), kExitFine);
}

TEST_F(Cli, ARefusedCallRunsNothingAndKeepsTheConfigAndTheJournal) {
  script().signal = SIGINT;
  ASSERT_EQ(run(), kExitInterrupted);
  const std::string journal = read_file(path("out/sweep.journal"));
  const std::string config = read_file(path("sweep.json"));
  write("out/own.json", config);
  script() = {};
  EXPECT_EQ(run({path("out/own.json")}), kExitWrongCall);
  EXPECT_TRUE(script().sizes_run.empty());
  EXPECT_EQ(read_file(path("out/own.json")), config);
  EXPECT_EQ(read_file(path("out/sweep.journal")), journal);
}

TEST_F(Cli, OurOpOutOfMemoryFailsWhereABaselineCanRunAndIsCounted) {
  script().ours = [](const Tensors&) -> Tensors { throw std::bad_alloc(); };
  testing::internal::CaptureStderr();
  EXPECT_EQ(run(), kExitFailed);
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("8 rows, 1 failed, 1 out of memory"), std::string::npos) << log;
  EXPECT_EQ(run({"--set", "size=1e15"}), kExitFine);
}

TEST_F(Cli, DiffJudgesANarrowedRunBesideTheFullTable) {
  ASSERT_EQ(run(), kExitFine);
  fs::copy(path("out"), path("before"));
  EXPECT_EQ(fusekit({"diff", path("before"), path("out")}), kExitFine);
  script().ours = [](const Tensors& in) -> Tensors { return {in[0].clone()}; };
  ASSERT_EQ(run({"--filter", "size=3"}), kExitFailed);
  EXPECT_EQ(fusekit({"diff", path("before"), path("out")}), kExitFailed) << out;
}

TEST_F(Cli, ResumeRefusesAnotherConfig) {
  script().signal = SIGINT;
  ASSERT_EQ(run(), kExitInterrupted);
  write("sweep.json", R"({"benchmarks": [{"op": "scripted", "shapes": {"size": [1, 2, 5]}}]})");
  EXPECT_EQ(run({"--resume"}), kExitWrongCall);
}

TEST_F(Cli, DiffSaysWhenTheDeviceOrTheDistributionDiffers) {
  ASSERT_EQ(run(), kExitFine);
  for (const auto& [value, word] : {std::pair("\"CPU", "device"), std::pair("\"normal", "distribution")}) {
    std::string other = read_file(path("out/sweep.json"));
    write("other.json", other.insert(other.find(value) + 1, "another "));
    EXPECT_EQ(fusekit({"diff", path("out/sweep.json"), path("other.json"), "--relative"}), kExitFine);
    EXPECT_TRUE(printed(word) && printed("another ")) << out;
  }
}

TEST_F(Cli, TenProcessesOfOneBuildShowNoRegression) {
  FUSEKIT_NEEDS_GPU();
  write("noise.json", R"({"benchmarks": [
      {"op": "rms_norm", "passes": ["fwd", "fwd+bwd"], "shapes": {"rows": [1, 128, 4096], "hidden": 4096}},
      {"op": "k_update", "passes": ["fwd", "bwd"], "shapes": {"batch": 8, "seq_len": 512, "dim": 4096}}]})");
  const fs::path driver = fs::read_symlink("/proc/self/exe").replace_filename("fusekit");
  for (int i = 0; i < 10; ++i) {
    std::ostringstream command;
    command << driver << " run " << fs::path(path("noise.json")) << " --out " << fs::path(path(std::to_string(i)));
    // NOLINTNEXTLINE(bugprone-command-processor): the test itself made every word of the command
    ASSERT_EQ(std::system((command.str() + " >/dev/null").c_str()), 0);
    for (int earlier = 0; earlier < i; ++earlier) {
      EXPECT_EQ(fusekit({"diff", path(std::to_string(earlier)), path(std::to_string(i))}), kExitFine) << out;
    }
  }
}

TEST(FolderName, IsTheModel) {
  EXPECT_EQ(folder_name("NVIDIA H100 80GB HBM3"), "h100");
  EXPECT_EQ(folder_name("NVIDIA A100-SXM4-80GB"), "a100");
  EXPECT_EQ(folder_name("NVIDIA GeForce RTX 4090"), "rtx4090");
  EXPECT_EQ(folder_name("CPU"), "cpu");
  EXPECT_EQ(folder_name("../"), "gpu");
}

}  // namespace
}  // namespace fusekit::app
