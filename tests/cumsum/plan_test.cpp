#include "cumsum/plan.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace fusekit::scan {
namespace {

constexpr int kSms = 132;

/// A contiguous `[batch, rows, columns]`, summed down the rows.
Problem problem_of(int64_t batch, int64_t rows, int64_t columns, DType dtype = DType::BFloat16) {
  const std::array sizes = {batch, rows, columns};
  const std::array<int64_t, 3> strides = {rows * columns, columns, 1};
  return {.layout = make_layout(sizes.data(), strides.data(), 3, 1).value(), .dtype = dtype, .out_dtype = dtype};
}

std::string path_of(const Problem& problem) { return path_name(make_plan(problem, kSms)); }

/// `base` with each mix of the options that a plan depends on.
void add_variants(Problem base, std::vector<Problem>& problems) {
  for (const int64_t chunk : {0, 1, 20, 64, 1000}) {
    for (int flags = 0; flags < 8; ++flags) {
      base.chunk_size = chunk == 0 ? std::nullopt : std::optional(chunk);
      base.has_offsets = (flags & 1) != 0;
      base.algorithm = (flags & 2) != 0 ? Algorithm::Matmul : Algorithm::Auto;
      base.out_dtype = (flags & 4) != 0 ? DType::Float : DType::Half;
      problems.push_back(base);
    }
  }
}

std::vector<Problem> many_problems() {
  std::vector<Problem> problems;
  for (const int64_t batch : {1, 3, 70000}) {
    for (const int64_t rows : {1L, 5L, 31L, 128L, 1001L, 1L << 16, (1L << 31) + 1}) {
      for (const int64_t columns : {1, 6, 16, 33, 64, 72, 256, 1001}) {
        if (batch * rows * columns > 1L << 36) continue;
        add_variants(problem_of(batch, rows, columns, DType::Half), problems);
        add_variants(problem_of(batch, rows, columns, DType::Float), problems);
      }
    }
  }
  return problems;
}

int64_t elements(const Layout& layout) { return layout.matrices() * layout.rows.size * layout.columns.size; }

TEST(CumsumPlan, SpansAndStripsCoverTheTensorWithNoneEmpty) {
  for (const Problem& problem : many_problems()) {
    const Plan plan = make_plan(problem, kSms);
    ASSERT_EQ(elements(plan.layout), elements(problem.layout));
    ASSERT_GE(plan.spans * plan.span_rows, plan.layout.rows.size);
    ASSERT_LT((plan.spans - 1) * plan.span_rows, plan.layout.rows.size);
    ASSERT_GE(plan.strips_per_matrix * plan.tile_columns, plan.layout.columns.size);
    ASSERT_LT((plan.strips_per_matrix - 1) * plan.tile_columns, plan.layout.columns.size);
  }
}

TEST(CumsumPlan, SpansThatAreNotChainedBeginAtRestarts) {
  for (const Problem& problem : many_problems()) {
    const Plan plan = make_plan(problem, kSms);
    if (plan.chained || plan.spans == 1) continue;
    ASSERT_EQ(plan.follows_offsets, problem.has_offsets);
    const int64_t length = problem.layout.rows.size;
    for (const int64_t span : {int64_t{1}, plan.spans / 2, plan.spans - 1}) {
      ASSERT_EQ(span * plan.span_rows % length % problem.chunk_size.value_or(length), 0);
    }
  }
}

TEST(CumsumPlan, KeepsWithinWhatTheKernelsAssume) {
  constexpr int kLeastSharedBytes = 99 * 1024;  // of the GPUs from sm_80 on
  constexpr int kStaticSharedBytes = 8 * 1024;
  for (const Problem& problem : many_problems()) {
    const Plan plan = make_plan(problem, kSms);
    ASSERT_LT(plan.rows_per_thread, plan.kind == TileKind::Staged ? 64 : 32);
    ASSERT_LE(plan.shared_bytes + kStaticSharedBytes, kLeastSharedBytes);
    ASSERT_EQ(plan.output_offset % kVectorBytes, 0);
    ASSERT_TRUE(!plan.chained || plan.span_rows == plan.tile_rows);
    ASSERT_TRUE(plan.kind != TileKind::Serial || (plan.spans == 1 && plan.span_rows <= plan.tile_rows));
  }
}

TEST(CumsumPlan, ScratchIsUnderTwoPercentOfTheInput) {
  for (const Problem& problem : many_problems()) {
    ASSERT_LT(make_plan(problem, kSms).scratch_words() * 4 * 50, elements(problem.layout) * size_of(problem.dtype));
  }
}

TEST(CumsumPlan, ChainsOnlyWhenBlocksWouldBeFew) {
  EXPECT_EQ(path_of(problem_of(32, 2048, 256)), "cumsum_scan");
  EXPECT_EQ(path_of(problem_of(1, 2048, 256)), "cumsum_scan_chained");
  EXPECT_EQ(path_of(problem_of(1, 256, 256)), "cumsum_scan");
  EXPECT_EQ(path_of(problem_of(1, 1 << 24, 1)), "cumsum_scan_staged_chained");
  EXPECT_FALSE(make_plan(problem_of(1, 2048, 256), 4).chained);

  Problem chunked = problem_of(1, 1 << 24, 1);
  chunked.chunk_size = 64;
  EXPECT_EQ(path_of(chunked), "cumsum_scan_staged");
  chunked.has_offsets = true;
  EXPECT_EQ(path_of(chunked), "cumsum_scan_staged");
  chunked.chunk_size.reset();
  EXPECT_EQ(path_of(chunked), "cumsum_scan_staged_chained");
}

TEST(CumsumPlan, ShortMatricesShareTiles) {
  const Plan plan = make_plan(problem_of(70000, 32, 6), kSms);
  EXPECT_EQ(plan.layout.matrices(), 1);
  EXPECT_GT(10 * plan.span_rows, 9 * plan.tile_rows);
  EXPECT_EQ(path_of(problem_of(1, 4, 1 << 20)), "cumsum_scan_serial");
}

TEST(CumsumPlan, MatmulSaysWhenItRunsTheScan) {
  Problem problem = problem_of(1, 64, 16, DType::Float);
  problem.algorithm = Algorithm::Matmul;
  EXPECT_EQ(path_of(problem), "cumsum_matmul");
  problem.aligned = false;
  EXPECT_EQ(path_of(problem), "cumsum_scan_staged");
}

}  // namespace
}  // namespace fusekit::scan
