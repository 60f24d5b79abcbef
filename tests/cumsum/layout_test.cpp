#include "cumsum/layout.h"

#include <gtest/gtest.h>

#include <vector>

namespace fusekit::scan {
namespace {

using Numbers = std::vector<int64_t>;

std::optional<Layout> layout_of(const Numbers& sizes, const Numbers& strides, int64_t dim) {
  return make_layout(sizes.data(), strides.data(), std::ssize(sizes), dim);
}

Numbers numbers(const Axis& axis) { return {axis.size, axis.x_stride, axis.y_stride}; }

TEST(CumsumLayout, MergesTheDimensionsOnEachSide) {
  const Layout layout = layout_of({2, 3, 5, 4, 8}, {480, 160, 32, 8, 1}, 2).value();
  EXPECT_EQ(numbers(layout.columns), Numbers({32, 1, 1}));
  EXPECT_EQ(numbers(layout.rows), Numbers({5, 32, 32}));
  EXPECT_EQ(numbers(layout.batch[0]), Numbers({6, 160, 160}));
  EXPECT_EQ(layout.matrices(), 6);
}

TEST(CumsumLayout, TheLastDimensionHasOneColumn) {
  const Layout layout = layout_of({7, 100}, {128, 1}, 1).value();
  EXPECT_EQ(layout.columns.size, 1);
  EXPECT_EQ(numbers(layout.batch[0]), Numbers({7, 128, 100}));
}

TEST(CumsumLayout, ColumnsFollowATransposedInput) {
  const Layout layout = layout_of({7, 100}, {1, 7}, 1).value();
  EXPECT_EQ(numbers(layout.columns), Numbers({7, 1, 100}));
  EXPECT_EQ(numbers(layout.rows), Numbers({100, 7, 1}));
}

TEST(CumsumLayout, HeadsSwappedWithTimeStayABatchAxis) {
  const Layout layout = layout_of({2, 4, 10, 64}, {2560, 64, 256, 1}, 2).value();
  EXPECT_EQ(numbers(layout.columns), Numbers({64, 1, 1}));
  EXPECT_EQ(numbers(layout.batch[0]), Numbers({4, 64, 640}));
  EXPECT_EQ(numbers(layout.batch[1]), Numbers({2, 2560, 2560}));
}

TEST(CumsumLayout, AScalarIsOneElement) {
  const Layout layout = layout_of({}, {}, 0).value();
  EXPECT_EQ(layout.rows.size * layout.columns.size * layout.matrices(), 1);
}

TEST(CumsumLayout, RefusesMoreAxesThanItHolds) {
  EXPECT_TRUE(layout_of(Numbers(6, 2), {243, 81, 27, 9, 3, 1}, 0).has_value());
  EXPECT_FALSE(layout_of(Numbers(7, 2), {729, 243, 81, 27, 9, 3, 1}, 0).has_value());
}

}  // namespace
}  // namespace fusekit::scan
