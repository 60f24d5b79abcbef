#include "cumsum/segments.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <vector>

namespace fusekit::scan {
namespace {

constexpr int64_t kRows = 60;

Segments with_offsets(const std::vector<int64_t>& offsets, int64_t chunk, bool reverse) {
  return {kRows, kRows, chunk, {offsets.data(), std::ssize(offsets), 1, true}, reverse};
}

/// The first term of each row's sum, or -1 outside all sequences.
std::vector<int64_t> first_terms(const std::vector<int64_t>& offsets, int64_t chunk, bool reverse) {
  std::vector<int64_t> first(kRows, -1);
  for (size_t i = 1; i < offsets.size(); ++i) {
    for (int64_t begin = offsets[i - 1]; begin < offsets[i]; begin += chunk) {
      const int64_t end = std::min(begin + chunk, offsets[i]);
      std::fill(first.begin() + begin, first.begin() + end, reverse ? end - 1 : begin);
    }
  }
  return first;
}

void expect_flags(const Segments& segments, const std::vector<int64_t>& first, Range own) {
  const auto flags = segments.flags_of<uint64_t>(own);
  const int64_t count = own.end - own.begin;
  ASSERT_EQ((flags.head_flags | flags.uncovered) >> count, 0U);
  for (int64_t place = 0; place < count; ++place) {
    const int64_t row = segments.reverse ? own.end - 1 - place : own.begin + place;
    ASSERT_EQ((flags.uncovered >> place & 1) != 0, first[row] < 0) << "row " << row;
    if (first[row] < 0) continue;
    ASSERT_EQ((flags.head_flags >> place & 1) != 0, first[row] == row) << "row " << row;
    ASSERT_EQ(segments.first_term(row), first[row]) << "row " << row;
    ASSERT_EQ(segments.boundary_before(row), std::ranges::find(first, first[row]) - first.begin()) << "row " << row;
  }
}

void expect_flags_everywhere(const Segments& segments, const std::vector<int64_t>& offsets) {
  const std::vector<int64_t> first = first_terms(offsets, segments.chunk, segments.reverse);
  for (const int64_t count : {0, 1, 4, 33, 55}) {
    for (int64_t begin = 0; begin + count <= kRows; ++begin) expect_flags(segments, first, {begin, begin + count});
  }
}

TEST(CumsumSegments, FollowOffsetsAndChunks) {
  const std::vector<std::vector<int64_t>> cases = {{0, 60}, {0, 7, 7, 8, 41, 60}, {5, 20, 50}, {30}};
  for (const auto& offsets : cases) {
    for (const int64_t chunk : {1, 3, 16, 60}) {
      for (const bool reverse : {false, true}) expect_flags_everywhere(with_offsets(offsets, chunk, reverse), offsets);
    }
  }
}

TEST(CumsumSegments, ChunksCountFromTheStartOfEachStackedMatrix) {
  for (const int64_t chunk : {1, 7, 20}) {
    for (const bool reverse : {false, true}) expect_flags_everywhere({kRows, 20, chunk, {}, reverse}, {0, 20, 40, 60});
  }
}

TEST(CumsumSegments, ReadStridedInt32Offsets) {
  const std::vector<int32_t> strided = {2, -1, 9, -1, 50};
  expect_flags_everywhere({kRows, kRows, kRows, {strided.data(), 3, 2, false}, false}, {2, 9, 50});
}

// A chained tile waits for the tiles from its first term on, so that term must lie in the tensor and not ahead.
TEST(CumsumSegments, WrongOffsetsStayInBounds) {
  using Limits = std::numeric_limits<int64_t>;
  const std::vector<std::vector<int64_t>> cases = {
      {50, 10, 40, 0}, {-9, 1000}, {Limits::min(), Limits::max()}, {Limits::max(), 30, Limits::min()}};
  for (const auto& offsets : cases) {
    for (int64_t row = 0; row < kRows; ++row) {
      const int64_t forward = with_offsets(offsets, 7, false).first_term(row);
      const int64_t backward = with_offsets(offsets, 7, true).first_term(row);
      EXPECT_TRUE(0 <= forward && forward <= row && row <= backward && backward < kRows) << "row " << row;
      const int64_t boundary = with_offsets(offsets, 7, true).boundary_before(row);
      EXPECT_TRUE(row - 7 < boundary && boundary <= row) << "row " << row;
    }
    const auto flags = with_offsets(offsets, 7, true).flags_of<uint64_t>({0, kRows});
    EXPECT_EQ((flags.head_flags | flags.uncovered) >> kRows, 0U);
  }
}

}  // namespace
}  // namespace fusekit::scan
