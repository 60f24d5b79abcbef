#include "results/json_object.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace fusekit::results {

std::string json_string(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
  if (plain) return '"' + std::string(text) + '"';
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string json_number(std::optional<double> value, int digits) {
  return value && std::isfinite(*value) ? fmt::format("{:.{}g}", *value, digits) : "null";
}

std::string json_lines(std::span<const std::string> elements) {
  return elements.empty() ? "[]" : fmt::format("[\n    {}\n  ]", fmt::join(elements, ",\n    "));
}

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  if (!members_.empty()) members_ += ',';
  members_.append(json_string(key)).append(":").append(json);
  return *this;
}

JsonObject& JsonObject::params(std::string_view key, const Params& values) {
  JsonObject object;
  for (const auto& [name, value] : values) {
    if (const auto* string = std::get_if<std::string>(&value)) {
      object.text(name, *string);
    } else {
      object.raw(name, std::visit([](const auto& scalar) { return nlohmann::json(scalar).dump(); }, value));
    }
  }
  return raw(key, object.str());
}

JsonObject& JsonObject::metrics(std::string_view key, std::span<const Metric> values, int digits) {
  JsonObject object;
  for (const auto& [name, value] : values) object.number(name, value, digits);
  return raw(key, object.str());
}

JsonObject& JsonObject::identity(const Row& row) {
  text("op", row.op).params("params", row.params);
  if (!row.label.empty()) text("label", row.label);
  return text("dtype", row.dtype).text("pass", row.pass).text("provider", row.provider).text("timing", row.timing);
}

}  // namespace fusekit::results
