#include "results/sources.h"

#include <cstdlib>

#include "results/git.h"
#include "support.h"

namespace fusekit::results {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Sources : public InTemporaryFolder {
 protected:
  static void save(const std::string& path, const std::string& name) {
    write(path, make_table({make_row(1, "fused", 1)}, name));
  }

  static std::vector<std::string> names(const std::string& source) {
    std::vector<std::string> found;
    for (const ConfigTables& config : load_tables(source)) found.push_back(config.table.meta.name);
    return found;
  }

  static std::string refusal(const std::string& source) {
    return file_error([&] { names(source); });
  }

  static void commit() {
    // Under a git hook these would point at the repository that is being tested.
    for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"})
      ::unsetenv(name);                             // NOLINT(concurrency-mt-unsafe)
    ::setenv("GIT_CONFIG_GLOBAL", "/dev/null", 1);  // NOLINT(concurrency-mt-unsafe)
    ASSERT_TRUE(std::filesystem::exists(".git") || run_git({"init", "--quiet", "--initial-branch=main"}));
    ASSERT_TRUE(run_git({"add", "--all"}));
    ASSERT_TRUE(
        run_git({"-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "-m", "test"}));
  }
};

TEST_F(Sources, AFolderGivesItsTablesInOrder) {
  save("results/h100/b.json", "b");
  save("results/h100/a.json", "a");
  save("results/h100/a.partial.json", "a, narrowed");
  save("results/h100/c.partial.json", "c, narrowed");
  write("results/h100/a.csv", "op\n");
  write("results/peers.json", "{\"peers\": []}");
  write("results/sweep.json", "// a config\n{\"benchmarks\": [],}");
  EXPECT_THAT(names("results"), ElementsAre("a", "b", "c, narrowed"));
  EXPECT_THAT(names("results/h100/a.partial.json"), ElementsAre("a, narrowed"));
  EXPECT_THAT(refusal("results/peers.json"), HasSubstr("not a result table"));
}

TEST_F(Sources, AStoredTableOfPeersOpens) {
  const std::string text =
      "op,case,dtype,pass,provider,us,GB/s,TFLOP/s\n"
      "matmul,M=8 K=4 N=2 add_relu,float16,fwd,eager,6.00,10,\n"
      "matmul,M=8 K=4 N=2 add_relu,float16,fwd,fusekit,4.00,15,1\n";
  write("peers.csv", text);
  const Table table = load_tables("peers.csv").at(0).table;
  ASSERT_EQ(table.rows.size(), 2);
  EXPECT_EQ(describe_case(table.rows[1]), "matmul M=8 K=4 N=2 epilogue=add_relu fp16 fwd");
  EXPECT_EQ(table.rows[1].speedup, 1.5);
  write("peers.csv", text + "matmul,M=8,float16,fwd,eager,nan,,\n");
  EXPECT_THAT(refusal("peers.csv"), HasSubstr("line 4 is not a row of times"));
}

TEST_F(Sources, TablesThatRecordNoTimeAreOrderedByTheirFiles) {
  save("results/a.json", "a");
  save("results/a.partial.json", "a");
  const auto written = std::filesystem::last_write_time("results/a.json");
  for (const int seconds : {-5, 5}) {
    std::filesystem::last_write_time("results/a.partial.json", written + std::chrono::seconds(seconds));
    EXPECT_EQ(load_tables("results").at(0).updates.size(), seconds > 0 ? 1 : 0);
  }
}

TEST_F(Sources, AConfigWhoseNameEndsInPartialHasAFullTable) {
  save("results/a.json", "a");
  save("results/a.partial.json", "a.partial");
  EXPECT_THAT(names("results"), ElementsAre("a", "a.partial"));
  EXPECT_FALSE(load_tables("results").at(1).table.meta.partial);
}

TEST_F(Sources, ADamagedTableInAFolderIsNotPassedOver) {
  save("results/a.json", "a");
  write("results/b.json", "{\"format\": 1, \"rows\": [");
  EXPECT_THAT(refusal("results"), HasSubstr("results/b.json: not valid JSON"));
}

TEST_F(Sources, ARevisionGivesItsResultsFromAnyFolder) {
  save("results/h100/a b µ.json", "first");
  save("elsewhere/a.json", "elsewhere");
  commit();
  save("results/h100/a b µ.json", "second");
  commit();
  save("results/h100/a b µ.json", "uncommitted");

  EXPECT_THAT(names("results"), ElementsAre("uncommitted"));
  std::filesystem::current_path("elsewhere");
  EXPECT_THAT(names("HEAD~1"), ElementsAre("first"));
  EXPECT_THAT(names("main"), ElementsAre("second"));
  EXPECT_THAT(names("main:elsewhere"), ElementsAre("elsewhere"));
  EXPECT_THAT(names("HEAD~1:results/h100/a b µ.json"), ElementsAre("first"));
  EXPECT_THAT(names("HEAD:"), ElementsAre("elsewhere", "second"));
  EXPECT_THAT(names("HEAD:./"), ElementsAre("elsewhere"));
  EXPECT_THAT(names("HEAD:./a.json"), ElementsAre("elsewhere"));
  EXPECT_THAT(names("HEAD~1:../results"), ElementsAre("first"));
  EXPECT_EQ(refusal("HEAD:./results"), "'HEAD:./results' has no result tables");
  save("main/a.json", "a folder named main");
  EXPECT_THAT(names("main"), ElementsAre("a folder named main"));
}

TEST_F(Sources, RefusesWhatHasNoTables) {
  write("docs/notes.txt", "");
  commit();
  EXPECT_EQ(refusal("HEAD"), "'HEAD' has no result tables");
  EXPECT_EQ(refusal("docs"), "'docs' has no result tables");
  for (const std::string source : {"HEAD~5", "missing.json", "", "--all", "HEAD; touch made", "$(touch made)"}) {
    EXPECT_THAT(refusal(source), HasSubstr("is no file, folder or git revision")) << source;
  }
  EXPECT_THAT(list("."), ElementsAre(".git", "docs"));
}

}  // namespace
}  // namespace fusekit::results
