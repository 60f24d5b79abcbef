#include "config/value_list.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace fusekit::config {

void ValueList::add(results::Value value) {
  parts_.emplace_back(std::move(value));
  grow(1);
}

void ValueList::add_range(std::int64_t first, std::int64_t last, std::int64_t step) {
  const std::size_t count = static_cast<std::size_t>((last - first) / step) + 1;
  parts_.emplace_back(Range{first, step, count});
  grow(count);
}

std::vector<results::Value> ValueList::values() const {
  std::vector<results::Value> all;
  all.reserve(size_);
  for (const auto& part : parts_) {
    if (const auto* range = std::get_if<Range>(&part)) {
      for (std::size_t i = 0; i < range->count; ++i) {
        all.emplace_back(range->first + static_cast<std::int64_t>(i) * range->step);
      }
    } else {
      all.push_back(std::get<results::Value>(part));
    }
  }
  return all;
}

void ValueList::grow(std::size_t count) { size_ += std::min(count, std::numeric_limits<std::size_t>::max() - size_); }

}  // namespace fusekit::config
