// Mapping values to pixels, with round ticks.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace fusekit::report {

struct Tick {
  double value;
  std::string label;
};

/// `from` and `to` are the pixels of the lowest and the highest value.
class Scale {
 public:
  /// A scale from 0 to a little above `greatest`, which is positive.
  static Scale linear(double greatest, double from, double to);

  /// A scale between the round numbers that enclose two positive values.
  static Scale logarithmic(double least, double greatest, double from, double to);

  /// A scale with ticks at as many of the ascending `sizes` as fit. The scale is logarithmic if the sizes grow by
  /// factors rather than by steps.
  static Scale over_sizes(std::span<const std::int64_t> sizes, double from, double to);

  [[nodiscard]] double operator()(double value) const;
  [[nodiscard]] const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  Scale(double least, double greatest, bool is_logarithmic, double from, double to);

  double least_;
  double greatest_;
  bool logarithmic_;
  double from_;
  double to_;
  std::vector<Tick> ticks_;
};

/// "768", "16K" for 16384, "2M" for 2097152.
[[nodiscard]] std::string format_size(std::int64_t size);

}  // namespace fusekit::report
