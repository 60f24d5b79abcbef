#include "results/statistics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace fusekit::results {
namespace {

using Samples = std::vector<double>;

TEST(Statistics, QuantilesInterpolate) {
  const Samples samples = {40, 10, 30, 20};
  EXPECT_DOUBLE_EQ(median(samples), 25);
  EXPECT_DOUBLE_EQ(quantile(samples, 0.2), 16);
  EXPECT_DOUBLE_EQ(quantile(samples, 1), 40);
  EXPECT_DOUBLE_EQ(median(Samples{7}), 7);
  EXPECT_THROW(static_cast<void>(median({})), std::invalid_argument);
}

TEST(Statistics, GeometricMeanLetsOppositeRatiosCancel) { EXPECT_DOUBLE_EQ(geometric_mean(Samples{0.5, 2}), 1); }

TEST(RankTest, CountsExactlyForFewSamples) {
  // Of the 252 ways to draw five of ten, two are fully apart, and two more have one pair swapped.
  EXPECT_DOUBLE_EQ(rank_test(Samples{1, 2, 3, 4, 5}, Samples{6, 7, 8, 9, 10}), 2.0 / 252);
  EXPECT_DOUBLE_EQ(rank_test(Samples{5, 7, 8, 9, 10}, Samples{1, 2, 3, 4, 6}), 4.0 / 252);
  EXPECT_DOUBLE_EQ(rank_test(Samples(5, 1.0), Samples(5, 2.0)), 2.0 / 252);
}

TEST(RankTest, ApproximatesWithTies) {
  // U is 12.5 of 400. Ties of 15, 10 and 15 make the variance 400 / 12 * (41 - 7710 / 1560).
  Samples first(15, 1.0);
  Samples second(15, 3.0);
  first.insert(first.end(), 5, 2.0);
  second.insert(second.end(), 5, 2.0);
  const double z = (200 - 12.5 - 0.5) / std::sqrt(400.0 / 12 * (41 - 7710.0 / 1560));
  EXPECT_NEAR(rank_test(first, second), std::erfc(z / std::sqrt(2.0)), 1e-15);
}

TEST(RankTest, FindsNothingInEqualOrMissingSamples) {
  EXPECT_EQ(rank_test(Samples(20, 1.0), Samples(20, 1.0)), 1);
  EXPECT_EQ(rank_test(Samples(3, 1.0), Samples(3, 1.0)), 1);
  EXPECT_EQ(rank_test({}, Samples{1, 2}), 1);
}

TEST(RankTest, HoldsItsLevelOnSkewedNoise) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is meant to repeat
  std::lognormal_distribution<double> noise(0, 1);
  int alarms = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    Samples samples(30);
    for (double& sample : samples) sample = noise(random);
    if (rank_test(std::span(samples).first(15), std::span(samples).last(15)) < 0.01) ++alarms;
  }
  EXPECT_GT(alarms, 15);
  EXPECT_LT(alarms, 70);
}

TEST(SignTest, IsTheBinomialTailAndLeavesOutTies) {
  std::vector<double> ratios(12, 1.1);
  EXPECT_NEAR(sign_test(ratios), 2.0 / 4096, 1e-12);
  ratios[0] = 0.5;
  EXPECT_NEAR(sign_test(ratios), 2.0 * 13 / 4096, 1e-12);
  ratios[1] = 1;
  EXPECT_NEAR(sign_test(ratios), 2.0 * 12 / 2048, 1e-12);
  EXPECT_EQ(sign_test(std::vector{0.9, 1.1}), 1);
  EXPECT_EQ(sign_test({}), 1);
}

}  // namespace
}  // namespace fusekit::results
