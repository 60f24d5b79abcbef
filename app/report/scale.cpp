#include "report/scale.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "report/canvas.h"

namespace fusekit::report {
namespace {

constexpr double kLinearTicks = 7;
constexpr double kHeadroom = 1.05;
constexpr std::size_t kMostLogarithmicTicks = 9;

// The least of 1, 2, 5, 10, 20, ... (and their tenths) that is at least `value`.
double round_up(double value) {
  const double decade = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1.0, 2.0, 5.0}) {
    if (factor * decade >= value * (1 - 1e-9)) return factor * decade;
  }
  return 10 * decade;
}

Tick round_tick(double value) {
  std::ostringstream label;
  label << value;
  return {value, label.str()};
}

}  // namespace

Scale::Scale(double least, double greatest, bool is_logarithmic, double from, double to)
    : least_(least), greatest_(greatest), logarithmic_(is_logarithmic), from_(from), to_(to) {}

Scale Scale::linear(double greatest, double from, double to) {
  const double step = round_up(greatest / kLinearTicks);
  Scale scale(0, greatest * kHeadroom, false, from, to);
  for (int i = 0; i * step <= scale.greatest_; ++i) scale.ticks_.push_back(round_tick(i * step));
  return scale;
}

Scale Scale::logarithmic(double least, double greatest, double from, double to) {
  // The series 1, 2, 5 is its own reciprocal, so rounding down is rounding the reciprocal up.
  std::vector<double> values = {1 / round_up(1 / least)};
  while (values.back() < greatest || values.size() < 2) values.push_back(round_up(values.back() * 1.5));

  Scale scale(values.front(), values.back(), true, from, to);
  for (const double value : values) {
    const bool is_decade = std::abs(std::remainder(std::log10(value), 1)) < 1e-6;
    if (is_decade || values.size() <= kMostLogarithmicTicks) scale.ticks_.push_back(round_tick(value));
  }
  return scale;
}

Scale Scale::over_sizes(std::span<const std::int64_t> sizes, double from, double to) {
  const auto least = static_cast<double>(sizes.front());
  const auto greatest = static_cast<double>(sizes.back());
  const auto middle = static_cast<double>(sizes[(sizes.size() - 1) / 2]);
  const bool by_factors = least > 0 && middle - least < 0.35 * (greatest - least);
  Scale scale(least, greatest, by_factors, from, to);

  double free_from = 0;
  for (const std::int64_t size : sizes) {
    const Tick tick{static_cast<double>(size), format_size(size)};
    const double half_width = Canvas::width_of(tick.label) / 2 + 2;
    if (scale(tick.value) - half_width < free_from) continue;
    free_from = scale(tick.value) + half_width;
    scale.ticks_.push_back(tick);
  }
  return scale;
}

double Scale::operator()(double value) const {
  if (greatest_ <= least_) return (from_ + to_) / 2;
  return std::lerp(
      from_, to_,
      logarithmic_ ? std::log(value / least_) / std::log(greatest_ / least_) : (value - least_) / (greatest_ - least_));
}

std::string format_size(std::int64_t size) {
  constexpr std::int64_t kKibi = 1024;
  if (size >= kKibi * kKibi && size % (kKibi * kKibi) == 0) return std::to_string(size / (kKibi * kKibi)) + 'M';
  if (size >= kKibi && size % kKibi == 0) return std::to_string(size / kKibi) + 'K';
  return std::to_string(size);
}

}  // namespace fusekit::report
