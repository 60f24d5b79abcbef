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
#include "store_fixture.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(Store, LeavesThreeFilesAndNothingElse) {
  complete_run(2);
  EXPECT_THAT(list("out"), ElementsAre("a.csv", "a.json", "a.md"));
  ASSERT_EQ(saved().rows.size(), 4);
  EXPECT_EQ(saved().rows[0].speedup, 4);
  EXPECT_EQ(saved().meta.fingerprint, options_.meta.fingerprint);
  EXPECT_THAT(saved().meta.finished, testing::MatchesRegex("20..-..-..T..:..:..[.]...Z"));
}

TEST_F(Store, LeavesNoFileIfTheRunNeverBegan) {
  EXPECT_EQ(refusal(), "no error");
  EXPECT_THAT(list("out"), IsEmpty());
}

TEST_F(Store, ANarrowedRunLeavesTheFullTableAlone) {
  complete_run(3);
  options_.meta.partial = true;
  complete_run(1);
  EXPECT_EQ(saved().rows.size(), 6);
  EXPECT_TRUE(fs::exists("out/a.partial.json"));
}

TEST_F(Store, AKilledRunKeepsTheEarlierTableAndResumes) {
  complete_run(5);
  const std::string earlier = read_file("out/a.json");
  const auto killed_run = [&] {
    RunStore store(options_for(5));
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
    const std::size_t whole = count_in(kept, "done\n");
    ASSERT_EQ(finished_cases(2), whole) << size;
    interrupted_run(3);
    ASSERT_EQ(complete_run(3), 0) << size;
    ASSERT_EQ(saved().rows.size(), 6) << size;
  }
}

TEST_F(Store, RefusesToResumeAnotherBuildAndKeepsItsCases) {
  interrupted_run(2);
  options_.resume = true;
  const std::string original = std::exchange(options_.meta.fingerprint, fingerprint({"buil", "dconfig"}));
  EXPECT_THAT(refusal(), HasSubstr("cannot resume out/a.journal"));
  options_.meta.fingerprint = original;
  EXPECT_EQ(finished_cases(2), 2);
}

TEST_F(Store, StartsOverWithoutResumeAndSaysSo) {
  interrupted_run(2);
  EXPECT_THAT(logged([&] { EXPECT_EQ(complete_run(2), 2); }), HasSubstr("starting over"));
}

TEST_F(Store, AJournalLastsUntilTheNextRunFinishesACase) {
  interrupted_run(2);
  const std::string journal = read_file("out/a.journal");
  EXPECT_EQ(refusal(), "no error");  // as when a later config of the call is refused
  interrupted_run(0);
  EXPECT_EQ(read_file("out/a.journal"), journal);
  interrupted_run(1);
  options_.resume = true;
  EXPECT_EQ(finished_cases(2), 1);
}

TEST_F(Store, ResumingKnowsACompletedRun) {
  complete_run(2);
  EXPECT_FALSE(RunStore(options_for(2)).completed());
  options_.resume = true;
  EXPECT_TRUE(RunStore(options_for(2)).completed() == saved());
  options_.meta.fingerprint = fingerprint({"other"});
  EXPECT_FALSE(RunStore(options_for(2)).completed());
}

TEST_F(Store, ATableIsNotThatOfALaterRunThatStoppedBeforeItsFirstCase) {
  complete_run(2);
  interrupted_run(0);
  options_.resume = true;
  EXPECT_EQ(complete_run(2), 2);
}

TEST_F(Store, ResumingRetriesErrorsInAJournalOrATable) {
  for (const bool finished : {false, true}) {
    options_.resume = false;
    {
      RunStore store(options_for(4));
      measure(store, 1);
      std::int64_t size = 1;
      for (const Status status : {Status::kError, Status::kOutOfMemory, Status::kFailed}) {
        store.record({with_status(make_row(++size, "fused", 1), status)});
      }
      if (finished) store.finish({});
    }
    options_.resume = true;
    interrupted_run(2, /*of=*/4);
    EXPECT_EQ(complete_run(4), 1);
    std::vector<bool> timed;
    for (const Row& row : saved().rows) timed.push_back(row.timed());
    EXPECT_THAT(timed, ElementsAre(true, true, true, true, true, true, false));
  }
}

TEST_F(Store, TwoRunsCannotShareFiles) {
  const RunStore first(options_);
  EXPECT_THAT(refusal(), HasSubstr("another run is writing out/a.journal"));
  EXPECT_TRUE(fs::exists("out/a.journal"));
}

TEST_F(Store, ANameCannotLeaveTheFolder) {
  for (const std::string& name : std::vector<std::string>{
           "../a", "b/a", "b\\a", "..", ".a", "", "a\n", {'a', '\0', 'b'}, fs::absolute("a"), std::string(300, 'a')}) {
    options_.meta.name = name;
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
    RunStore store(options_for(20));
    measure(store, 20);
    // Room for the CSV and the Markdown, but not for the JSON that follows them.
    const rlimit limit{8000, 8000};
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::cerr << file_error([&] { store.finish({}); });
    std::_Exit(2);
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
