#include "results/json_write.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "results/json_format.h"

namespace fusekit::results {
namespace {

// Adds each field that it visits to a JSON object.
struct FieldWriter {
  template <typename T>
  void operator()(const Field& field, const T& value) const {
    if (field.presence != Presence::kIfSet || value != T{})
      object[std::string(field.key)] = convert(value, field.digits);
  }

  static Json convert(const auto& exact, int /*digits*/) { return exact; }
  static Json convert(std::optional<Role> role, int /*digits*/) { return to_string(role.value()); }
  static Json convert(Status status, int /*digits*/) { return to_string(status); }
  static Json convert(std::optional<std::int64_t> count, int /*digits*/) { return count ? Json(*count) : Json(); }
  static Json convert(std::optional<double> figure, int digits) { return rounded(figure, digits); }

  static Json convert(const std::vector<double>& samples, int digits) {
    Json list = Json::array();
    for (const double sample : samples) {
      if (std::isfinite(sample)) list.push_back(rounded(sample, digits));
    }
    return list;
  }

  static Json convert(const std::vector<Metric>& metrics, int digits) {
    Json named = Json::object();
    for (const auto& [name, figure] : metrics) named[name] = rounded(figure, digits);
    return named;
  }

  static Json convert(const Params& params, int /*digits*/) {
    Json named = Json::object();
    for (const Param& param : params) std::visit([&](const auto& value) { named[param.name] = value; }, param.value);
    return named;
  }

  static Json convert(const Ceilings& ceilings, int /*digits*/) { return all_fields(ceilings); }

  template <typename Record>
  static Json all_fields(const Record& record) {
    Json fields;
    for_each_field(record, FieldWriter{fields});
    return fields;
  }

  Json& object;
};

}  // namespace

Json rounded(std::optional<double> value, int digits) {
  if (!value || !std::isfinite(*value)) return nullptr;
  const std::string text = fmt::format("{:.{}g}", *value, digits);
  double figure = 0;
  std::from_chars(text.data(), text.data() + text.size(), figure);
  // A whole number is stored as an integer, which is written without ".0".
  const bool whole = figure == std::trunc(figure) && std::abs(figure) < 0x1p53;
  return whole ? Json(static_cast<std::int64_t>(figure)) : Json(figure);
}

Json naming_fields(const Row& row) {
  Json fields;
  for_each_naming_field(row, FieldWriter{fields});
  return fields;
}

std::string dump(const Json& value) {
  return value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string dump_document(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::string text;
  for (const auto& [key, value] : members) {
    text.append(text.empty() ? "{\n  " : ",\n  ").append(dump(key)).append(": ").append(value);
  }
  return std::move(text) + "\n}\n";
}

std::string to_json(const Row& row) { return dump(FieldWriter::all_fields(row)); }

std::string to_json(const Meta& meta) { return dump(FieldWriter::all_fields(meta)); }

std::string to_json(const Table& table) {
  return dump_document({{"format", dump(kFormat)},
                        {"meta", to_json(table.meta)},
                        {"rows", dump_lines(table.rows, FieldWriter::all_fields<Row>)}});
}

}  // namespace fusekit::results
