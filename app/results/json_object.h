// Writes a JSON object on one line. nlohmann::json would print 17 digits of a measurement that has four.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::results {

/// A JSON string in ASCII, which is safe on a terminal. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string json_string(std::string_view text);

/// A JSON number with at most `digits` significant digits; null for no value, NaN and infinity.
[[nodiscard]] std::string json_number(std::optional<double> value, int digits);

/// A JSON array of finished JSON texts, each on a line of its own.
[[nodiscard]] std::string json_lines(std::span<const std::string> elements);

class JsonObject {
 public:
  /// Adds a member whose value is JSON already.
  JsonObject& raw(std::string_view key, std::string_view json);

  JsonObject& text(std::string_view key, std::string_view value) { return raw(key, json_string(value)); }
  JsonObject& flag(std::string_view key, bool value) { return raw(key, value ? "true" : "false"); }
  JsonObject& number(std::string_view key, std::optional<double> value, int digits) {
    return raw(key, json_number(value, digits));
  }
  JsonObject& integer(std::string_view key, std::optional<std::int64_t> value) {
    return raw(key, value ? std::to_string(*value) : "null");
  }

  /// Adds an object with every digit of its values.
  JsonObject& params(std::string_view key, const Params& values);
  JsonObject& metrics(std::string_view key, std::span<const Metric> values, int digits);

  /// Adds the six members that identify a row, and its label if it has one.
  JsonObject& identity(const Row& row);

  [[nodiscard]] std::string str() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

}  // namespace fusekit::results
