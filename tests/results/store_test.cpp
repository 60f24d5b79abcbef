#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "results/descriptor.h"
#include "results/json_format.h"
#include "results/run_store.h"
#include "support.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Store : public InTemporaryFolder {
 protected:
  // Goes through cases 1 to `count` as a run does, and returns how many it had to measure.
  static int measure(RunStore& store, int count, double median_us = 2) {
    int measured = 0;
    for (int i = 1; i <= count; ++i) {
      if (store.restore(std::to_string(i))) continue;
      store.record(std::to_string(i), {make_row(i, "fused", median_us), make_row(i, "torch", 8)});
      ++measured;
    }
    return measured;
  }

  int complete_run(int count, double median_us = 2) const {
    RunStore store(options_);
    const int measured = measure(store, count, median_us);
    store.finish(make_table({}).meta);
    return measured;
  }

  void interrupted_run(int count) const {
    RunStore store(options_);
    measure(store, count);
  }

  [[nodiscard]] std::string refusal() const {
    return file_error([&] { const RunStore store(options_); });
  }

  static Table saved() { return parse_table(read_file("out/a.json"), "out/a.json"); }

  // For a death test: the error goes to standard error, where the test looks for it.
  [[noreturn]] static void exit_with(const std::string& error) {
    std::cerr << error;
    std::_Exit(2);
  }

  StoreOptions options_{.folder = "out", .name = "a", .fingerprint = fingerprint({"build", "config"})};
};

TEST_F(Store, LeavesThreeFilesAndNothingElse) {
  complete_run(2);
  EXPECT_THAT(list("out"), ElementsAre("a.csv", "a.json", "a.md"));
  ASSERT_EQ(saved().rows.size(), 4);
  EXPECT_EQ(saved().rows[0].speedup, 4);
  EXPECT_EQ(saved().meta.fingerprint, options_.fingerprint);
}

TEST_F(Store, LeavesNoFileIfNoCaseFinished) {
  interrupted_run(0);
  EXPECT_THAT(list("out"), IsEmpty());
}

TEST_F(Store, ANarrowedRunLeavesTheFullTableAlone) {
  complete_run(3);
  options_.partial = true;
  complete_run(1);
  EXPECT_EQ(saved().rows.size(), 6);
  EXPECT_TRUE(fs::exists("out/a.partial.json"));
}

TEST_F(Store, AKilledRunKeepsTheEarlierTableAndResumes) {
  complete_run(5);
  const std::string earlier = read_file("out/a.json");
  const auto killed_run = [&] {
    RunStore store(options_);
    measure(store, 3, 4);
    static_cast<void>(std::raise(SIGKILL));
  };
  EXPECT_EXIT(killed_run(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file("out/a.json"), earlier);

  options_.resume = true;
  EXPECT_EQ(complete_run(5, 1), 2);
  std::vector<double> times;
  for (const Row& row : saved().rows) times.push_back(row.time_us());
  EXPECT_THAT(times, ElementsAre(4, 8, 4, 8, 4, 8, 1, 8, 1, 8));
}

TEST_F(Store, AKillAtAnyMomentLeavesAWholeTable) {
  complete_run(50);
  for (int delay_us = 0; delay_us < 40'000; delay_us += 1700) {
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      file_error([&] {
        for (int i = 0; i < 1000; ++i) complete_run(50);
      });
      std::_Exit(1);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(delay_us));
    ::kill(child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));
    ASSERT_EQ(saved().rows.size(), 100);
    ASSERT_EQ(count_in(read_file("out/a.csv"), "\n"), 101);
  }
  complete_run(1);
  EXPECT_THAT(list("out"), ElementsAre("a.csv", "a.json", "a.md"));
}

TEST_F(Store, AJournalCutAnywhereGivesItsWholeCases) {
  interrupted_run(2);
  const std::string journal = read_file("out/a.journal");
  options_.resume = true;
  for (std::size_t size = 0; size <= journal.size(); size += size + 20 < journal.size() ? 19 : 1) {
    const std::string kept = journal.substr(0, size);
    write("out/a.journal", kept);
    const std::size_t whole = count_in(kept, "done \"1\"\n") + count_in(kept, "done \"2\"\n");
    ASSERT_EQ(RunStore(options_).restorable(), whole) << size;
    interrupted_run(3);
    ASSERT_EQ(complete_run(3), 0) << size;
    ASSERT_EQ(saved().rows.size(), 6) << size;
  }
}

TEST_F(Store, RefusesToResumeAnotherBuildAndKeepsItsCases) {
  interrupted_run(2);
  options_.resume = true;
  const std::string original = std::exchange(options_.fingerprint, fingerprint({"buil", "dconfig"}));
  EXPECT_THAT(refusal(), HasSubstr("cannot resume out/a.journal"));
  options_.fingerprint = original;
  EXPECT_EQ(RunStore(options_).restorable(), 2);
}

TEST_F(Store, StartsOverWithoutResumeAndSaysSo) {
  interrupted_run(2);
  EXPECT_THAT(logged([&] { EXPECT_EQ(complete_run(2), 2); }), HasSubstr("starting over"));
}

TEST_F(Store, ResumingKnowsACompletedRun) {
  complete_run(2);
  EXPECT_FALSE(RunStore(options_).completed());
  options_.resume = true;
  EXPECT_TRUE(RunStore(options_).completed() == saved());
  options_.fingerprint = "other";
  EXPECT_FALSE(RunStore(options_).completed());
}

TEST_F(Store, TwoRunsCannotShareFiles) {
  const RunStore first(options_);
  EXPECT_THAT(refusal(), HasSubstr("another run is writing out/a.journal"));
  EXPECT_TRUE(fs::exists("out/a.journal"));
}

TEST_F(Store, ANameCannotLeaveTheFolder) {
  for (const std::string& name : std::vector<std::string>{
           "../a", "b/a", "b\\a", "..", ".a", "", "a\n", {'a', '\0', 'b'}, fs::absolute("a"), std::string(300, 'a')}) {
    options_.name = name;
    EXPECT_THAT(refusal(), HasSubstr("cannot name a result file")) << name;
  }
  EXPECT_THAT(list("."), IsEmpty());
}

TEST_F(Store, RefusesUpFrontWhatCannotBeSaved) {
  options_.expected_rows = std::size_t{1} << 50U;
  EXPECT_THAT(refusal(), HasSubstr("not enough space in out"));
  options_.expected_rows = 0;
  fs::create_directories("out/a.md");
  EXPECT_THAT(refusal(), HasSubstr("out/a.md: Is a directory"));
  write("file", "");
  options_.folder = "file/out";
  EXPECT_THAT(refusal(), HasSubstr("file/out: Not a directory"));
}

TEST_F(Store, RefusesAReadOnlyFolderUpFront) {
  if (::geteuid() == 0) GTEST_SKIP() << "root can write to any folder";
  fs::create_directory("out");
  fs::permissions("out", fs::perms::owner_read | fs::perms::owner_exec);
  EXPECT_THAT(refusal(), AllOf(HasSubstr("out"), HasSubstr("Permission denied")));
}

TEST_F(Store, AFailedWriteKeepsAllOldFilesAndTheCases) {
  complete_run(1);
  const std::string earlier = read_file("out/a.csv") + read_file("out/a.md") + read_file("out/a.json");
  const auto run_out_of_space = [&] {
    RunStore store(options_);
    measure(store, 20);
    // Room for the CSV and the Markdown, but not for the JSON that follows them.
    const rlimit limit{8000, 8000};
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
    ::setrlimit(RLIMIT_FSIZE, &limit);
    exit_with(file_error([&] { store.finish({}); }));
  };
  EXPECT_EXIT(run_out_of_space(), testing::ExitedWithCode(2), "cannot write .*a.json.*kept for --resume");
  EXPECT_EQ(read_file("out/a.csv") + read_file("out/a.md") + read_file("out/a.json"), earlier);
  EXPECT_THAT(list("out"), ElementsAre("a.csv", "a.journal", "a.json", "a.md"));
  options_.resume = true;
  EXPECT_EQ(complete_run(20), 0);
}

TEST(Descriptor, CallsAFullDiskByItsName) {
  EXPECT_EQ(file_error([] { Descriptor("/dev/full", O_WRONLY).write_all("x"); }),
            "cannot write /dev/full: No space left on device");
}

}  // namespace
}  // namespace fusekit::results
