// The plan of `compare` and its verdicts, on made-up timers.
#include "compare/rounds.h"

#include <gtest/gtest.h>

#include <random>

#include "compare/command.h"
#include "diff/judge.h"

namespace fusekit::app {
namespace {

using namespace std::chrono_literals;
using diff::Verdict;
using Slowdowns = std::vector<double>;

/// The verdict on two builds that share `clock`, where the new one takes `factor` times as long.
Verdict verdict_on(const std::function<double()>& clock, double factor) {
  const Rounds rounds = take_rounds(
                            clock, [&] { return factor * clock(); }, 1h)
                            .value();
  results::Row before;
  results::Row after;
  before.set_samples(rounds.old_us);
  after.set_samples(rounds.new_us);
  return diff::judge({before, false, {}}, {after, false, {}}, CompareOptions().verdicts).verdict;
}

TEST(PairedRounds, ADriftCancelsAndHidesNoChange) {
  for (const auto& [factor, verdict] : {std::pair(1.0, Verdict::kSame), std::pair(1.01, Verdict::kSame),
                                        std::pair(1.02, Verdict::kSlower), std::pair(0.98, Verdict::kFaster)}) {
    EXPECT_EQ(verdict_on([us = 100.0]() mutable { return us++; }, factor), verdict) << factor;
  }
}

TEST(PairedRounds, NoiseAndAClockThatJumpsRaiseNoAlarmAndHideNoSlowdown) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is meant to repeat
  double level = 100;
  const auto clock = [&] {
    if (random() % 16 == 0) level = std::uniform_real_distribution(100.0, 125.0)(random);
    return level * std::normal_distribution(1.0, 0.02)(random);
  };
  for (int comparison = 0; comparison < 100; ++comparison) {
    EXPECT_EQ(verdict_on(clock, 1), Verdict::kSame);
    EXPECT_EQ(verdict_on(clock, 1.03), Verdict::kSlower);
  }
}

TEST(PairedRounds, FollowTheBudgetAndEndWithAFailure) {
  std::string order;
  const auto timer = [&](char side) { return [&order, side] { return static_cast<double>((order += side).size()); }; };
  EXPECT_EQ(take_rounds(timer('o'), timer('n'), 0s).value().new_us.size(), 12U);
  EXPECT_TRUE(order.starts_with("onnoonno")) << order;
  EXPECT_EQ(take_rounds(timer('o'), timer('n'), 1h).value().new_us.size(), 100U);
  EXPECT_FALSE(take_rounds(
                   timer('o'), [] { return std::nullopt; }, 1h)
                   .has_value());
}

TEST(PairedRounds, AChangeMustShowInTwoPairsOfProcesses) {
  EXPECT_FALSE(needs_another_trial(Slowdowns{1.01}, 1.5));
  EXPECT_TRUE(needs_another_trial(Slowdowns{1.02}, 1.5));
  EXPECT_TRUE(needs_another_trial(Slowdowns{0.98}, 1.5));
  EXPECT_FALSE(needs_another_trial(Slowdowns{1.04, 1.02}, 1.5));
  EXPECT_TRUE(needs_another_trial(Slowdowns{1.04, 1.0}, 1.5));
  EXPECT_TRUE(needs_another_trial(Slowdowns{1.04, 0.96}, 1.5));
  EXPECT_FALSE(needs_another_trial(Slowdowns{1.04, 0.96, 1.0}, 1.5));
  EXPECT_EQ(deciding_trial(Slowdowns{1.04}), 0U);
  EXPECT_EQ(deciding_trial(Slowdowns{1.04, 1.02}), 1U);
  EXPECT_EQ(deciding_trial(Slowdowns{1.04, 1.0, 1.03}), 2U);
  EXPECT_EQ(deciding_trial(Slowdowns{1.04, 1.0, 0.99}), 1U);
}

}  // namespace
}  // namespace fusekit::app
