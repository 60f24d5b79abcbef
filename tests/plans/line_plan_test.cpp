// Which sums take cumsum's line kernels, and that their grid covers every line.
#include "cumsum/line_plan.h"

#include <gtest/gtest.h>

namespace fusekit::scan {
namespace {

Problem lines(int64_t count, int64_t length) {
  Problem problem{};
  problem.dtype = problem.out_dtype = DType::Float;
  problem.layout.batch[0] = {count, length, length};
  problem.layout.rows = {length, 1, 1};
  return problem;
}

TEST(LinePlan, ThreadsCoverEveryLength) {
  for (int length = 1; length < 300000; length += 1 + length / 16) {
    const LinePlan plan = make_line_plan(lines(3, length)).value_or(LinePlan{});
    const int per_tile = plan.threads_per_line * LinePlan::kRunsPerThread * LinePlan::kRunLength;
    ASSERT_GE(plan.tiles * per_tile, length);
    ASSERT_LT((plan.tiles - 1) * per_tile, length);
    ASSERT_EQ(plan.lines_per_cta() * plan.threads_per_line, kThreads);
    ASSERT_EQ(plan.scratch_floats(), length > LinePlan::kTileLength ? 3 * plan.tiles : 0);
  }
}

TEST(LinePlan, LeavesOtherSumsToTheGeneralKernels) {
  const auto planned = [](auto change) {
    Problem problem = lines(4, 1000);
    change(problem);
    return make_line_plan(problem).has_value();
  };
  EXPECT_TRUE(planned([](Problem& problem) { problem.chunk_size = 1000; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.chunk_size = 999; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.has_offsets = true; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.out_dtype = DType::Half; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.layout.rows.x_stride = 2; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.layout.columns.size = 2; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem.layout.batch[1].size = 2; }));
  EXPECT_FALSE(planned([](Problem& problem) { problem = lines(64, 1 << 20); }));
}

}  // namespace
}  // namespace fusekit::scan
