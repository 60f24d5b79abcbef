#include "results/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace fusekit::results {
namespace {

// The most samples, of both sets together, for the exact test. With so few, the normal approximation is too coarse.
constexpr std::size_t kMostForExactTest = 16;

// Twice the rank of each value among `sorted`. Ties share the mean of their ranks, which doubling keeps whole.
std::vector<std::size_t> doubled_ranks(std::span<const double> values, std::span<const double> sorted) {
  std::vector<std::size_t> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto [first, last] = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<std::size_t>((first - sorted.begin()) + (last - sorted.begin()) + 1));
  }
  return ranks;
}

// The share of all ways to draw `count` of the ranks whose sum lies at least `distance` from `mean`.
double exact_tail(std::span<const std::size_t> ranks, std::size_t count, double mean, double distance) {
  const std::size_t sums = ranks.size() * (ranks.size() + 1) + 1;
  std::vector<std::vector<std::uint32_t>> ways(count + 1, std::vector<std::uint32_t>(sums));  // [drawn][sum]
  ways[0][0] = 1;
  for (const std::size_t rank : ranks) {
    for (std::size_t drawn = count; drawn > 0; --drawn) {
      for (std::size_t sum = rank; sum < sums; ++sum) ways[drawn][sum] += ways[drawn - 1][sum - rank];
    }
  }
  double all = 0;
  double extreme = 0;
  for (std::size_t sum = 0; sum < sums; ++sum) {
    all += ways[count][sum];
    if (std::abs(static_cast<double>(sum) - mean) >= distance) extreme += ways[count][sum];
  }
  return extreme / all;
}

// Approximates exact_tail() by a normal distribution. Taking the variance from the ranks themselves corrects for ties.
double normal_tail(std::span<const std::size_t> ranks, std::size_t count, double distance) {
  const auto total = static_cast<double>(ranks.size());
  const auto drawn = static_cast<double>(count);
  double squares = 0;
  for (const std::size_t rank : ranks) squares += std::pow(static_cast<double>(rank) - (total + 1), 2);
  if (squares == 0) return 1;
  const double deviation = std::sqrt(drawn * (total - drawn) / (total * (total - 1)) * squares);
  const double continuous = std::max(distance - 1, 0.0);  // the continuity correction of half a rank, in doubled ranks
  return std::erfc(continuous / deviation / std::numbers::sqrt2);
}

}  // namespace

double quantile(std::span<const double> samples, double fraction) {
  if (samples.empty()) throw std::invalid_argument("a quantile needs at least one sample");
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  const double position = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

double geometric_mean(std::span<const double> values) {
  if (values.empty()) throw std::invalid_argument("a mean needs at least one value");
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / static_cast<double>(values.size()));
}

double rank_test(std::span<const double> first, std::span<const double> second) {
  if (first.empty() || second.empty()) return 1;
  std::vector<double> pooled(first.begin(), first.end());
  pooled.insert(pooled.end(), second.begin(), second.end());
  std::ranges::sort(pooled);

  const std::vector<std::size_t> own = doubled_ranks(first, pooled);
  const auto mean = static_cast<double>(first.size() * (pooled.size() + 1));
  const double distance = std::abs(static_cast<double>(std::accumulate(own.begin(), own.end(), std::size_t{0})) - mean);
  const std::vector<std::size_t> ranks = doubled_ranks(pooled, pooled);
  return ranks.size() <= kMostForExactTest ? exact_tail(ranks, first.size(), mean, distance)
                                           : normal_tail(ranks, first.size(), distance);
}

std::vector<double> paired_ratios(std::span<const double> first, std::span<const double> second) {
  std::vector<double> ratios;
  std::ranges::transform(second, first, std::back_inserter(ratios), std::divides());
  return ratios;
}

double sign_test(std::span<const double> ratios) {
  const auto above = static_cast<double>(std::ranges::count_if(ratios, [](double ratio) { return ratio > 1; }));
  const auto below = static_cast<double>(std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; }));
  const double total = above + below;
  double tail = 0;
  for (int k = 0; k <= std::min(above, below); ++k) {
    tail +=
        std::exp(std::lgamma(total + 1) - std::lgamma(k + 1) - std::lgamma(total - k + 1) - total * std::numbers::ln2);
  }
  return std::min(2 * tail, 1.0);
}

}  // namespace fusekit::results
