#include "diff/diff.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "support.h"

namespace fusekit::results {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Diff : public InTemporaryFolder {
 protected:
  int run() {
    std::ostringstream out;
    const int status = diff::run(options_, out);
    output_ = out.str();
    return status;
  }

  int run(const Table& before, const Table& after) {
    write("old/a.json", before);
    write("new/a.json", after);
    return run();
  }

  int run(std::vector<Row> before, std::vector<Row> after) {
    return run(make_table(std::move(before)), make_table(std::move(after)));
  }

  // The verdict on one row, and the exit status.
  std::string judge(const Row& before, const Row& after) {
    const int status = run(make_table({before}), make_table({after}));
    return verdicts().at(0) + ' ' + std::to_string(status);
  }

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(output_); }

  [[nodiscard]] std::vector<std::string> verdicts() const {
    std::vector<std::string> found;
    for (const nlohmann::json all = json(); const auto& row : all["rows"]) found.push_back(row["verdict"]);
    return found;
  }

  diff::Options options_{.old_side = "old", .new_side = "new", .format = diff::Format::kJson};
  std::string output_;
};

Row ours(double median_us, double spread = 0.01) { return make_row(1, "fused", median_us, spread); }

TEST_F(Diff, AChangeMustPassTheThresholdAndTheRankTest) {
  EXPECT_EQ(judge(ours(100), ours(110)), "slower 1");
  EXPECT_EQ(judge(ours(100), ours(90)), "faster 0");
  EXPECT_EQ(judge(ours(100), ours(104)), "same 0");
  EXPECT_EQ(judge(ours(100, 0.4), ours(110, 0.4)), "unclear 0");
  options_.threshold_percent = 3;
  EXPECT_EQ(judge(ours(100), ours(104)), "slower 1");
}

TEST_F(Diff, TooFewSamplesOrThrottlingLeaveItUnclear) {
  Row before = ours(100);
  Row doubled = ours(200);
  Row after = ours(120);
  doubled.throttled = after.throttled = true;
  EXPECT_EQ(judge(before, doubled), "slower 1");
  EXPECT_EQ(judge(before, after), "unclear 0");
  before.throttled = true;
  EXPECT_EQ(judge(before, after), "slower 1");
  after.set_samples({200});
  EXPECT_EQ(judge(before, after), "unclear 0");
  EXPECT_THAT(output_, HasSubstr("too few samples"));
}

TEST_F(Diff, AFailureOfOursFailsWhateverTheRowWasBefore) {
  const Row failed = with_status(ours(1), Status::kFailed);
  EXPECT_EQ(judge(ours(1), failed), "failed 1");
  EXPECT_EQ(judge(ours(1), with_status(ours(1), Status::kError)), "failed 1");
  EXPECT_EQ(judge(failed, failed), "failed 1");
  EXPECT_EQ(judge(with_status(ours(1), Status::kSkipped), failed), "failed 1");
  EXPECT_EQ(judge(failed, ours(1)), "fixed 0");
  EXPECT_EQ(run({ours(1)}, {ours(1), with_status(make_row(2, "fused", 1), Status::kFailed)}), 1);
  EXPECT_EQ(json()["added"][0]["regression"], true);
  EXPECT_EQ(run({ours(1)}, {ours(1), with_status(make_row(1, "torch", 1), Status::kFailed)}), 0);
}

TEST_F(Diff, OutOfMemoryFailsWhereABaselineCanRun) {
  const Row too_large = with_status(ours(1), Status::kOutOfMemory);
  const Row baseline = make_row(1, "torch", 1);
  EXPECT_EQ(run({too_large, baseline}, {too_large, baseline}), 1);
  EXPECT_EQ(run({too_large, baseline}, {too_large, with_status(baseline, Status::kOutOfMemory)}), 0);
}

TEST_F(Diff, ATimedRowMustBeTimedAgainUnlessItWasOnlyChecked) {
  for (const bool allow_missing : {false, true}) {
    options_.allow_missing = allow_missing;
    EXPECT_EQ(judge(ours(1), with_status(ours(1), Status::kOutOfMemory)), "lost 1");
    EXPECT_EQ(judge(ours(1), with_status(ours(1), Status::kSkipped)), "lost 1");
    EXPECT_EQ(judge(ours(1), with_status(ours(1), Status::kOk)), "skipped 0");
    EXPECT_EQ(run({ours(1), make_row(2, "fused", 1)}, {ours(1)}), allow_missing ? 0 : 1);
    EXPECT_EQ(json()["removed"][0]["regression"], !allow_missing);
    EXPECT_EQ(
        run({ours(1), make_row(1, "torch", 1), with_status(make_row(2, "fused", 1), Status::kSkipped)}, {ours(1)}), 0);
  }
}

TEST_F(Diff, AWholeTableCanBeMissing) {
  write("old/b.json", make_table({make_row(2, "fused", 1)}, "b"));
  EXPECT_EQ(run({ours(1)}, {ours(1)}), 1);
}

TEST_F(Diff, ANarrowedRunIsJudgedOnTheRowsThatItWasAskedFor) {
  write("old/a.json", make_table({ours(10), make_row(1, "torch", 20), make_row(2, "fused", 10)}, "a"));
  write("old/b.json", make_table({make_row(3, "fused", 10)}, "b"));
  for (const char* side : {"new", "new/a.partial.json"}) {
    options_.new_side = side;
    write("new/a.partial.json", make_table({ours(10), make_row(1, "torch", 20)}, "a"));
    EXPECT_EQ(run(), 0);
    EXPECT_EQ(json()["not_asked_for"], 2);
    write("new/a.partial.json", make_table({ours(20), make_row(1, "torch", 20)}, "a"));
    EXPECT_EQ(run(), 1);
    write("new/a.partial.json", make_table({make_row(1, "torch", 20)}, "a"));
    EXPECT_EQ(run(), 1);
  }
  Table renamed = make_table({ours(10)}, "a");
  renamed.meta.partial = true;
  write(options_.new_side = "copy.json", renamed);
  EXPECT_EQ(run(), 0);
}

TEST_F(Diff, TheNewestRowsOfAFolderAreJudged) {
  const auto save = [](const std::string& file, std::vector<Row> rows, const std::string& day) {
    Table table = make_table(std::move(rows), "a");
    table.meta.finished = "2026-01-" + day + "T00:00:00.000Z";
    write(file, table);
  };
  for (const char* file : {"old/a.json", "new/a.json"}) save(file, {ours(10), make_row(2, "fused", 10)}, "10");
  save("old/a.partial.json", {make_row(777, "fused", 1)}, "11");  // as after --set
  save("new/a.partial.json", {ours(20)}, "09");
  EXPECT_EQ(run(), 0);
  save("new/a.partial.json", {ours(20)}, "11");
  EXPECT_EQ(run(), 1);
  EXPECT_THAT(verdicts(), ElementsAre("slower", "same"));

  save("new/a.untimed.json", {with_status(ours(1), Status::kOk), with_status(make_row(2, "fused", 1), Status::kFailed)},
       "12");
  EXPECT_EQ(run(), 1);
  EXPECT_THAT(verdicts(), ElementsAre("failed", "slower"));
}

TEST_F(Diff, SidesThatCannotBeComparedExitWithTwo) {
  const auto refusal = [&](const Table& after) {
    return logged([&] { EXPECT_EQ(run(make_table({ours(1), make_row(1, "torch", 2)}), after), 2); });
  };
  EXPECT_THAT(refusal(make_table({make_row(2, "fused", 1)})), HasSubstr("no row in common"));
  EXPECT_THAT(refusal(make_table({})), HasSubstr("no row in common"));
  Table elsewhere = make_table({ours(3), make_row(1, "torch", 6)});
  elsewhere.meta.device = "Other GPU";
  EXPECT_THAT(refusal(elsewhere), AllOf(HasSubstr("'Test GPU' and 'Other GPU'"), HasSubstr("--relative")));
  EXPECT_EQ(output_, "");
  options_.relative = true;
  EXPECT_EQ(run(), 0);
  for (Row& row : elsewhere.rows) row.timing = "host";
  EXPECT_THAT(refusal(elsewhere), AllOf(HasSubstr("no row in common"), HasSubstr("devices differ")));
}

TEST_F(Diff, ABaselineThatMovedFailsNothing) {
  const Row baseline = make_row(1, "torch", 100);
  EXPECT_EQ(judge(baseline, make_row(1, "torch", 200)), "slower 0");
  EXPECT_EQ(judge(baseline, with_status(baseline, Status::kFailed)), "failed 0");
}

TEST_F(Diff, ClearlyLessAccurateFailsEvenIfFaster) {
  const auto with_error = [](double error, const std::string& dtype, double median_us = 1) {
    Row row = ours(median_us);
    row.error = error;
    row.dtype = dtype;
    return row;
  };
  EXPECT_EQ(judge(with_error(1.7e-3, "bf16"), with_error(4e-3, "bf16", 0.5)), "faster 1");
  EXPECT_EQ(json()["rows"][0]["less_accurate"], true);
  EXPECT_EQ(judge(with_error(1.7e-3, "bf16"), with_error(2.5e-3, "bf16")), "same 0");
  EXPECT_EQ(judge(with_error(0, "bf16"), with_error(1.7e-3, "bf16")), "same 0");
  EXPECT_EQ(judge(with_error(4e-8, "fp32"), with_error(2e-7, "fp32")), "same 0");
  EXPECT_EQ(judge(with_error(4e-8, "fp32"), with_error(3e-4, "fp32")), "same 1");
}

TEST_F(Diff, RowsMatchInAnyOrderAndByEveryPartOfTheirIdentity) {
  std::vector<Row> before = {ours(1), make_row(2, "fused", 2), make_row(3, "fused", 3)};
  std::vector<Row> after = {before[1], before[0]};
  after[1].params = {{"hidden", std::int64_t{4096}}, {"rows", std::int64_t{1}}};
  after[1].label = "renamed";
  for (auto field : {&Row::op, &Row::dtype, &Row::pass, &Row::provider, &Row::timing}) {
    after.emplace_back(before[2]).*field = "other";
  }
  EXPECT_EQ(run(before, after), 1);
  EXPECT_THAT(verdicts(), ElementsAre("same", "same"));
  EXPECT_EQ(json()["added"].size(), 5);
  EXPECT_EQ(json()["removed"].size(), 1);
}

TEST_F(Diff, OneCaseInSeveralTablesPairsWithItsOwn) {
  Table other_device = make_table({ours(50)});
  other_device.meta.device = "Other GPU";
  write("old/0.json", other_device);
  write("old/1.json", make_table({ours(5)}, "quick"));
  write("new/y.json", make_table({ours(5)}, "quick"));
  write("new/z.json", other_device);
  EXPECT_EQ(run(make_table({ours(1)}), make_table({ours(1)})), 0);
  EXPECT_THAT(verdicts(), ElementsAre("same", "same", "same"));
  EXPECT_TRUE(json()["warnings"].empty());
}

TEST_F(Diff, WarnsWhenTheCircumstancesDiffer) {
  options_.relative = true;
  const Table before = make_table({ours(1)});
  Table after = before;
  after.meta.device = "Other GPU";
  after.meta.distribution = "zeros";
  after.meta.cuda_version = "13.1";
  for (const auto format : {diff::Format::kText, diff::Format::kMarkdown, diff::Format::kJson}) {
    options_.format = format;
    EXPECT_EQ(run(before, after), 0);
    EXPECT_THAT(output_,
                AllOf(HasSubstr("devices differ: 'Test GPU' and 'Other GPU'"), HasSubstr("CUDA versions differ"),
                      HasSubstr("input distributions differ: 'normal' and 'zeros'")));
  }
}

TEST_F(Diff, RelativeComparesSpeedupsOverTheSameBaseline) {
  options_.relative = true;
  const Table before = make_table({ours(10), make_row(1, "torch", 20)});
  EXPECT_EQ(run(before, make_table({ours(30), make_row(1, "torch", 60), make_row(1, "aten", 31)})), 0);
  EXPECT_THAT(verdicts(), ElementsAre("same"));
  EXPECT_EQ(run(before, make_table({ours(5), make_row(1, "torch", 8)})), 1);
  EXPECT_EQ(json()["rows"][0]["new"], 1.6);
  EXPECT_EQ(json()["rows"][0]["slowdown"], 1.25);
  EXPECT_EQ(run(before, make_table({ours(50)})), 0);
  EXPECT_THAT(verdicts(), ElementsAre("skipped"));
  EXPECT_EQ(run(before, make_table({with_status(ours(1), Status::kFailed)})), 1);
}

TEST_F(Diff, TextListsTheWorstFirstAndTheMeanOverCommonRows) {
  std::vector<Row> before;
  for (int rows = 1; rows <= 5; ++rows) before.push_back(make_row(rows, "fused", 10));
  const std::vector<Row> after = {make_row(1, "fused", 5), make_row(2, "fused", 16), make_row(3, "fused", 20),
                                  make_row(4, "fused", 10), make_row(6, "fused", 1000)};
  options_.format = diff::Format::kText;
  EXPECT_EQ(run(before, after), 1);
  EXPECT_EQ(output_, R"(Changed (3)
  verdict   change  old µs  new µs  provider  case                                  timing
  slower   +100.0%    10.0    20.0  fused     rms_norm rows=3 hidden=4096 bf16 fwd  graph
  slower    +60.0%    10.0    16.0  fused     rms_norm rows=2 hidden=4096 bf16 fwd  graph
  faster    -50.0%    10.0    5.00  fused     rms_norm rows=1 hidden=4096 bf16 fwd  graph

Added (1)
  provider  case                                  timing
  fused     rms_norm rows=6 hidden=4096 bf16 fwd  graph

Removed (1)
  provider  case                                  timing  note
  fused     rms_norm rows=5 hidden=4096 bf16 fwd  graph   missing

Geometric mean of the time
  op        provider  rows  change
  rms_norm  fused        4  +12.5%

Timed rows are missing; --allow-missing accepts rows that were removed on purpose
Rows: 2 slower, 1 faster, 1 same, 1 added, 1 removed
3 regressions from old to new at a threshold of 5%
)");
  options_.color = true;
  run();
  EXPECT_THAT(output_, HasSubstr("\x1b[31mslower\x1b[0m"));
  options_.format = diff::Format::kMarkdown;
  run();
  EXPECT_THAT(output_,
              AllOf(StartsWith("- Timed rows"), HasSubstr("| **slower** | +100.0% |"), Not(HasSubstr("\x1b"))));
}

TEST_F(Diff, ABadCallExitsWithTwoAndPrintsNothing) {
  write("old/a.json", make_table({ours(1)}));
  write("new/a.json", "{\"format\": 2}");
  EXPECT_THAT(logged([&] { EXPECT_EQ(run(), 2); }), HasSubstr("new/a.json: format 2 is newer"));
  options_.new_side = "old";
  options_.threshold_percent = -1;
  EXPECT_THAT(logged([&] { EXPECT_EQ(run(), 2); }), HasSubstr("--threshold"));
  EXPECT_EQ(output_, "");
}

TEST_F(Diff, NoiseIsNoRegressionAndTenPercentIs) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is meant to repeat
  // Each run of a case has an offset of its own, and one sample in twenty is hit by something else.
  const auto noisy_run = [&](double median_us) {
    std::normal_distribution<double> jitter(1, 0.007);
    std::vector<Row> rows;
    for (int size = 1; size <= 50; ++size) {
      std::vector<double> samples(20, median_us * jitter(random));
      for (double& sample : samples) sample *= jitter(random) * (random() % 20 == 0 ? 3 : 1);
      rows.emplace_back(make_row(size, "fused", 1)).set_samples(samples);
    }
    return rows;
  };
  const std::vector<Row> first = noisy_run(10);
  for (int i = 1; i < 10; ++i) EXPECT_EQ(run(first, noisy_run(10)), 0);
  EXPECT_EQ(run(first, noisy_run(11)), 1);
  EXPECT_GE(json()["regressions"], 48);
}

// A case whose 15 rounds all start at one clock, and lose `drop` of their speed from round `step` on.
struct Drifting {
  double flops = 5e11;
  int step = 15;
  double drop = 0.14;
  double ours = 1;  // a real change of the time
  double baselines = 1;
  double our_share = 1;  // of `drop`, for a kernel that depends less on the clock

  [[nodiscard]] std::vector<Row> rows() const {
    std::vector<Row> all = {make_row(1, "fused", 700 * ours, 0.004), make_row(1, "torch", 720 * baselines, 0.002)};
    for (Row& row : all) {
      std::vector<double> samples = row.samples_us;
      for (int round = step; round < 15; ++round) samples[round] *= 1 + drop * (row.is_candidate() ? our_share : 1);
      row.set_samples(samples);
      row.tflop_per_s = 1e-6 * flops / row.time_us();
      row.throttled = step < 8;
    }
    return all;
  }
};

TEST_F(Diff, TheClocksDriftIsNoRegressionOfALargeProductAndHidesNone) {
  for (const int old_step : {2, 6, 10, 15}) {
    for (const int new_step : {2, 6, 10, 15}) {
      const std::vector<Row> before = Drifting{.step = old_step}.rows();
      EXPECT_EQ(run(before, Drifting{.step = new_step}.rows()), 0) << output_;
      EXPECT_EQ(run(before, Drifting{.step = new_step, .ours = 1.1}.rows()), 1) << output_;
      EXPECT_NEAR(json()["rows"][0]["slowdown"], 1.1, 0.005);
    }
  }
}

TEST_F(Diff, ALargeProductIsComparedAtLikeClocks) {
  const std::vector<Row> mostly_low = Drifting{.step = 6, .drop = 0.2, .our_share = 0.5}.rows();
  EXPECT_EQ(run(mostly_low, Drifting().rows()), 0);
  EXPECT_THAT(verdicts(), testing::Contains("same"));
  EXPECT_EQ(run(Drifting().rows(), Drifting{.step = 6, .drop = 0.2, .ours = 1.1, .our_share = 0.5}.rows()), 1);
}

TEST_F(Diff, ABaselineHidesNoSlowdownOfASmallKernelAndNoGrossOne) {
  for (const double flops : {0.0, 4e9}) {
    EXPECT_EQ(run(Drifting{.flops = flops}.rows(), Drifting{.flops = flops, .ours = 1.1, .baselines = 1.1}.rows()), 1);
  }
  EXPECT_EQ(run(Drifting().rows(), Drifting{.ours = 1.3, .baselines = 1.3}.rows()), 1);
  EXPECT_EQ(run(Drifting().rows(), Drifting{.ours = 1.1, .baselines = 2}.rows()), 1);
}

TEST_F(Diff, AFasterBaselineIsNoRegressionOfALargeProduct) {
  for (const double baselines : {0.9, 0.5})
    EXPECT_EQ(run(Drifting().rows(), Drifting{.baselines = baselines}.rows()), 0);
}

TEST_F(Diff, TimeGrowsLinearlyUpToAHundredThousandRows) {
  options_.format = diff::Format::kText;
  const auto processor_time = [&](int rows) {
    Table table = make_table({});
    for (int i = 0; i < rows; ++i) table.rows.push_back(make_row(i, "fused", 10));
    write("old/a.json", table);
    std::ranges::reverse(table.rows);
    table.rows[0].set_samples(ours(20).samples_us);
    write("new/a.json", table);
    const std::clock_t start = std::clock();
    EXPECT_EQ(run(), 1);
    EXPECT_THAT(output_, HasSubstr("Rows: 1 slower, " + std::to_string(rows - 1) + " same\n"));
    return std::clock() - start;
  };
  const std::clock_t small = processor_time(5'000);
  EXPECT_LT(processor_time(100'000), 80 * small);  // linear is 20 times, quadratic 400
}

}  // namespace
}  // namespace fusekit::results
