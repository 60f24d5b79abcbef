// Statistics of timing samples. Nothing here assumes a normal distribution.
#pragma once

#include <span>

namespace fusekit::results {

/// The value below which `fraction` of the samples lie, interpolated linearly. Throws if there is no sample.
[[nodiscard]] double quantile(std::span<const double> samples, double fraction);

[[nodiscard]] inline double median(std::span<const double> samples) { return quantile(samples, 0.5); }

/// The geometric mean of positive values. Throws if there is no value.
[[nodiscard]] double geometric_mean(std::span<const double> values);

/// The two-sided p-value of the Mann-Whitney rank test: how often two sets drawn from one distribution would lie as
/// far apart as `first` and `second`. Returns 1 if either set is empty.
[[nodiscard]] double rank_test(std::span<const double> first, std::span<const double> second);

}  // namespace fusekit::results
