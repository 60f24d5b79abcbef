// The plans of token_mix and of the recurrent kernels.
#include <gtest/gtest.h>

#include "common/arithmetic.h"
#include "common/sequences.h"
#include "rwkv7/recurrent/plan.h"
#include "token_mix/plan.h"

namespace fusekit {
namespace {

constexpr DeviceInfo kH100{.sm_count = 132, .compute_capability = 90, .shared_bytes = 227 * 1024};

TEST(Sequences, WrongOffsetsGiveRowsAndSequencesThatExist) {
  const int64_t offsets[] = {7, -3, 1L << 40, 2, 11};
  const Sequences sequences{10, 10, {offsets, 5, 1, true}};
  for (int64_t sequence = 0; sequence < 4; ++sequence) {
    const auto [begin, end] = sequences.rows_of(sequence);
    EXPECT_TRUE(0 <= begin && begin <= end && end <= 10) << sequence;
  }
  for (int64_t row = 0; row < 10; ++row) {
    const auto [rows, sequence] = sequences.around(row);
    EXPECT_TRUE(0 <= rows.begin && rows.begin <= row && row < rows.end && rows.end <= 10 && sequence < 4) << row;
  }
}

TEST(TokenMixPlan, CoversTheMatrixAndItsPaddingWithNoCtaToSpare) {
  for (const DType dtype : {DType::Half, DType::Float}) {
    for (const int64_t rows : {1L, 7L, 8192L, 70001L, 1L << 32}) {
      for (const int64_t width : {1, 4, 9, 256, 257, 768, 70001}) {
        if (rows * width > 1L << 36) continue;
        for (const shift::Plan& plan :
             {shift::plan_forward(rows, width, dtype, kH100), shift::plan_backward(rows, width, dtype, 6, kH100)}) {
          EXPECT_EQ(plan.column_tiles, ceil_div(round_up(width, 8), plan.threads_per_row * vector_length(dtype)));
          EXPECT_EQ(plan.row_splits, ceil_div(rows, plan.strip_rows * plan.strips_per_cta));
          EXPECT_EQ(plan.threads_per_row * plan.strips_per_cta % kWarpSize, 0);
        }
      }
    }
  }
}

TEST(RecurrentPlan, HeadsGoInGroupsOnlyIfEachGroupFillsTheDevice) {
  const auto plan = [](int64_t batch, int64_t length, int64_t heads) {
    return rwkv7::recurrent::make_plan({batch * length, length, {}}, batch, heads, 64, /*backward=*/true, kH100);
  };
  EXPECT_EQ(plan(1, 65536, 8).heads, 8);
  EXPECT_EQ(plan(64, 4, 64).heads, 64);
  const rwkv7::recurrent::Plan large = plan(16, 4096, 64);
  EXPECT_GE(large.heads * 16, kH100.sm_count);
  EXPECT_LE(large.scratch_floats(), int64_t{4} * 16 * 4096 * 64 * 64);
}

}  // namespace
}  // namespace fusekit
