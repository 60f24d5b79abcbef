// What a run may replace, and what it must leave alone.
#include "store_fixture.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Replace : public Store {
 protected:
  // Finishes a run whose only case has `status` and no time of ours, and returns where the table went.
  std::string untimed_run(Status status) const {
    RunStore store(options_for(1));
    store.begin();
    store.record({with_status(make_row(1, "fused", 1), status), with_status(make_row(1, "torch", 1), Status::kOk)});
    store.finish({});
    return store.table_path();
  }
};

TEST_F(Replace, NoFileOfTheUsers) {
  for (const std::string name : {"a.json", "a.csv", "a.md", "a.journal"}) {
    for (const char* text : {R"({"benchmarks": []})", "# a\n\nMy notes\n", "op,label,cost\n", "run \"this\" first\n",
                             R"({"format": 1, "rows": []})", R"({"format": 2})"}) {
      write("out/" + name, text);
      EXPECT_THAT(refusal(), HasSubstr("out/" + name)) << text;
      EXPECT_EQ(read_file("out/" + name), text);
      EXPECT_THAT(list("out"), ElementsAre(name));
    }
    fs::remove("out/" + name);
  }
}

TEST_F(Replace, NoLinkAndNothingThroughALink) {
  complete_run(1);
  interrupted_run(1);
  fs::rename("out", "elsewhere");
  fs::create_directory("out");
  for (const std::string name : {"a.json", "a.csv", "a.md", "a.journal"}) {
    for (const std::string& target : {"../elsewhere/" + name, std::string("nowhere")}) {
      fs::create_symlink(target, "out/" + name);
      EXPECT_THAT(refusal(), HasSubstr("will not replace out/" + name + ", a link"));
      EXPECT_THAT(list("out"), ElementsAre(name));
      fs::remove("out/" + name);
    }
  }
}

TEST_F(Replace, NoFileThatAppearedDuringTheRun) {
  RunStore store(options_for(1));
  measure(store, 1);
  write("out/a.md", "mine");
  EXPECT_THAT(file_error([&] { store.finish({}); }), HasSubstr("kept for --resume"));
  EXPECT_EQ(read_file("out/a.md"), "mine");
}

TEST_F(Replace, EveryCommittedTableCountsAsFusekitsOwn) {
  int tables = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(FUSEKIT_RESULTS)) {
    if (entry.path().extension() != ".json") continue;
    EXPECT_TRUE(TableFiles(fs::path(entry.path()).replace_extension()).inspect()) << entry.path();
    ++tables;
  }
  EXPECT_GT(tables, 0);
}

TEST_F(Replace, NoTimesWithARunThatTookNone) {
  EXPECT_EQ(untimed_run(Status::kError), "out/a.json");
  complete_run(1);
  const Table good = saved();
  for (const Status status : {Status::kError, Status::kOutOfMemory, Status::kFailed, Status::kSkipped}) {
    EXPECT_EQ(untimed_run(status), "out/a.untimed.json");
    EXPECT_TRUE(saved() == good);
    EXPECT_EQ(saved("out/a.untimed.json").rows.at(0).status, status);
  }
  untimed_run(Status::kError);
  options_.resume = true;
  EXPECT_EQ(complete_run(1), 1);
}

TEST_F(Replace, NoNarrowedTimesAndNoJournalWithACheck) {
  options_.meta.partial = true;
  complete_run(1);
  interrupted_run(2);
  const std::string timed = read_file("out/a.partial.json") + read_file("out/a.partial.journal");
  options_.check_only = true;
  EXPECT_EQ(untimed_run(Status::kOk), "out/a.untimed.json");
  EXPECT_EQ(read_file("out/a.partial.json") + read_file("out/a.partial.journal"), timed);
}

TEST_F(Replace, NoTimesOfAnotherDevice) {
  interrupted_run(1);
  options_.meta.device = "CPU";
  EXPECT_THAT(refusal(), HasSubstr("out/a.journal holds times from Test GPU, and this run is on CPU"));
  fs::remove("out/a.journal");
  complete_run(1);
  options_.meta.device = "Test GPU";
  EXPECT_THAT(refusal(), HasSubstr("out/a.json holds times from CPU"));
}

TEST_F(Replace, NoTimesOfAnotherTimingMode) {
  complete_run(1);
  StoreOptions cold = options_for(1);
  cold.cases[0].timing = "cold";
  EXPECT_THAT(file_error([&] { const RunStore store(cold); }), HasSubstr("holds graph timing, and this run has cold"));
}

TEST_F(Replace, NoCasesOfAnotherConfigOfTheSameName) {
  complete_run(3);
  EXPECT_EQ(refusal(2), "no error");  // the same file, edited
  options_.meta.config = "mine/a.json";
  EXPECT_THAT(refusal(2), HasSubstr("holds the times of another config, configs/a.json"));
  EXPECT_EQ(refusal(3), "no error");  // the same cases, moved
}

TEST_F(Replace, ATableThatNamesNoConfigFileIfAnOpIsTheSame) {
  Table table = make_table({make_row(7, "fused", 1)}, "a");
  write("out/a.json", table);
  EXPECT_EQ(refusal(), "no error");
  table.rows[0].op = "cumsum";
  write("out/a.json", table);
  EXPECT_THAT(refusal(), HasSubstr("holds the times of another config"));
}

}  // namespace
}  // namespace fusekit::results
