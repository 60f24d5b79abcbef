// The axes and options of a case.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fusekit::results {

using Value = std::variant<bool, std::int64_t, double, std::string>;

/// "true", "4096", "1e-06" or the string itself. A double gets the fewest digits that read back the same.
[[nodiscard]] std::string to_string(const Value& value);

struct Param {
  std::string name;
  Value value;

  bool operator==(const Param&) const = default;
};

/// Named values in the order in which they were first set, which is the order that tables show.
class Params {
 public:
  Params() = default;
  Params(std::initializer_list<Param> params);

  /// Adds a value at the end, or replaces the value of that name in place.
  void set(std::string_view name, Value value);

  /// The value called `name`, or null if there is none.
  [[nodiscard]] const Value* find(std::string_view name) const;
  [[nodiscard]] bool contains(std::string_view name) const { return find(name) != nullptr; }

  /// The typed getters throw std::invalid_argument for a missing name or another type. number() accepts an integer too.
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;

  [[nodiscard]] auto begin() const { return params_.begin(); }
  [[nodiscard]] auto end() const { return params_.end(); }
  [[nodiscard]] std::size_t size() const { return params_.size(); }
  [[nodiscard]] bool empty() const { return params_.empty(); }

  bool operator==(const Params&) const = default;

 private:
  std::vector<Param> params_;
};

/// "rows=128 hidden=4096"
[[nodiscard]] std::string to_string(const Params& params);

/// A string that is equal for the same names and values in any order, and different otherwise.
[[nodiscard]] std::string identity(const Params& params);

}  // namespace fusekit::results
