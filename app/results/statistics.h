// Statistics of timing samples. Nothing here assumes a normal distribution.
#pragma once

#include <span>
#include <vector>

namespace fusekit::results {

/// The value below which `fraction` of the samples lie, interpolated linearly. Throws if there is no sample.
[[nodiscard]] double quantile(std::span<const double> samples, double fraction);

[[nodiscard]] inline double median(std::span<const double> samples) { return quantile(samples, 0.5); }

/// The geometric mean of positive values. Throws if there is no value.
[[nodiscard]] double geometric_mean(std::span<const double> values);

/// The two-sided p-value of the Mann-Whitney rank test: how often two sets drawn from one distribution would lie as
/// far apart as `first` and `second`. Returns 1 if either set is empty.
[[nodiscard]] double rank_test(std::span<const double> first, std::span<const double> second);

/// Each value of `second` over the value of `first` in the same place. The two must have one length.
[[nodiscard]] std::vector<double> paired_ratios(std::span<const double> first, std::span<const double> second);

/// The two-sided p-value of the sign test: how often chance would put so many of the ratios on one side of 1.
[[nodiscard]] double sign_test(std::span<const double> ratios);

}  // namespace fusekit::results
