#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "results/params.h"

namespace fusekit::config {

/// The values that a sweep takes for one axis or option. A range stays a range, so that a sweep can be counted, and
/// refused, without being built.
class ValueList {
 public:
  void add(results::Value value);

  /// Adds `first`, `first + step` and so on up to `last`. Needs `0 <= first <= last` and `step > 0`.
  void add_range(std::int64_t first, std::int64_t last, std::int64_t step);

  /// The number of values, which saturates instead of overflowing.
  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] std::vector<results::Value> values() const;

 private:
  struct Range {
    std::int64_t first;
    std::int64_t step;
    std::size_t count;
  };

  void grow(std::size_t count);

  std::vector<std::variant<results::Value, Range>> parts_;
  std::size_t size_ = 0;
};

}  // namespace fusekit::config
