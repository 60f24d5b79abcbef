#include "run/schedule.h"

#include <gtest/gtest.h>

namespace fusekit::app {
namespace {

constexpr double kCache = 50e6;

TEST(Schedule, SetsCoverTheCacheFiveTimesWhereTheyCan) {
  EXPECT_EQ(rotation_sets(10e6, kCache), 25);
  EXPECT_EQ(rotation_sets(6e9, kCache), 1);
  EXPECT_EQ(rotation_sets(4096, kCache), 128);
  EXPECT_EQ(rotation_sets(0, kCache), 128);
  EXPECT_FALSE(is_warm(25, 10e6, kCache));
  EXPECT_TRUE(is_warm(128, 4096, kCache));
}

TEST(Schedule, ManyLaunchesShortenAGraphButNeverWarmIt) {
  EXPECT_EQ(calls_per_graph({.footprint = 4096, .launches = 1}, 128, kCache), 128);
  EXPECT_EQ(calls_per_graph({.footprint = 4096, .launches = 32}, 128, kCache), 16);
  for (int bits = 10; bits < 34; ++bits) {
    const auto footprint = static_cast<double>(1LL << bits);
    const int sets = rotation_sets(footprint, kCache);
    const int calls = calls_per_graph({.footprint = footprint, .launches = 100}, sets, kCache);
    EXPECT_EQ(is_warm(std::min(calls, sets), footprint, kCache), is_warm(sets, footprint, kCache)) << footprint;
  }
}

TEST(Schedule, OnlyALongCallIsAloneInItsGraph) {
  EXPECT_EQ(calls_per_graph({.footprint = 300e6}, 1, kCache), 4);
  EXPECT_EQ(calls_per_graph({.footprint = 3e9}, 1, kCache), 1);
  EXPECT_EQ(calls_per_graph({.footprint = 1.8e9, .forward_footprint = 600e6}, 1, kCache), 4);
}

TEST(Schedule, OnlyALargeProductRests) {
  for (const Rest& none : {rest_for(0), rest_for(2.0 * 1024 * 768 * 768)}) {
    EXPECT_EQ(none.around_rounds.count(), 0);
    EXPECT_EQ(none.before_sample.count(), 0);
  }
  const Rest large = rest_for(2.0 * 4096 * 4096 * 4096);
  EXPECT_GE(large.around_rounds.count(), 100);
  EXPECT_GE(large.before_sample.count(), 100);
}

TEST(Schedule, SlowRowsKeepEnoughSamplesForTheRankTest) {
  EXPECT_EQ(rounds(100), 15);
  EXPECT_EQ(rounds(30'000), 15);
  EXPECT_EQ(rounds(1e6), 10);
  EXPECT_EQ(calls_per_host_sample(1e6), 1);
  EXPECT_EQ(calls_per_host_sample(10), 100);
}

}  // namespace
}  // namespace fusekit::app
