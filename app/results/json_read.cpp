#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "results/fields.h"
#include "results/json_format.h"

namespace fusekit::results {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kDeepestNesting = 64;

// Fills each field that it visits from a JSON object. An absent member reads as a null one does, and a member of the
// wrong type is refused with its place in the file.
class FieldReader {
 public:
  FieldReader(const Json& object, std::string place) : object_(&object), place_(std::move(place)) {
    if (!object.is_object() && !object.is_null()) throw FileError(place_ + " must be an object");
  }

  template <typename Record>
  [[nodiscard]] Record all_fields() const {
    Record record;
    for_each_field(record, *this);
    return record;
  }

  void operator()(const Field& field, auto& target) const {
    const Json& value = member(field.key);
    const bool absent = value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
    require(field.presence != Presence::kRequired || !absent, field, "a name");
    if (!value.is_null()) read(value, field, target);
  }

  [[nodiscard]] const Json& member(std::string_view key) const {
    static const Json absent;
    const auto found = object_->find(key);
    return found == object_->end() ? absent : *found;
  }

 private:
  void require(bool condition, const Field& field, std::string_view expected) const {
    if (!condition) throw FileError(fmt::format("{}.{} must be {}", place_, field.key, expected));
  }

  [[nodiscard]] FieldReader inside(const Json& value, const Field& field) const {
    return {value, fmt::format("{}.{}", place_, field.key)};
  }

  void read(const Json& value, const Field& field, std::string& text) const {
    require(value.is_string(), field, "a string");
    value.get_to(text);
  }

  void read(const Json& value, const Field& field, bool& flag) const {
    require(value.is_boolean(), field, "true or false");
    value.get_to(flag);
  }

  void read(const Json& value, const Field& field, std::integral auto& integer) const {
    require(value.is_number_integer(), field, "an integer");
    value.get_to(integer);
  }

  void read(const Json& value, const Field& field, double& figure) const {
    require(value.is_number(), field, "a number");
    value.get_to(figure);
    require(!field.is_time || figure >= 0, field, "a time of 0 or more");
  }

  template <typename T>
  void read(const Json& value, const Field& field, std::optional<T>& target) const {
    read(value, field, target.emplace());
  }

  void read(const Json& value, const Field& field, Role& role) const {
    require(value == "candidate" || value == "baseline", field, "candidate or baseline");
    role = value == "candidate" ? Role::kCandidate : Role::kBaseline;
  }

  // A name that this version does not know reads as kError.
  void read(const Json& value, const Field& field, Status& status) const {
    std::string name;
    read(value, field, name);
    status = Status::kError;
    for (const Status known : {Status::kOk, Status::kSkipped, Status::kOutOfMemory, Status::kFailed}) {
      if (name == to_string(known)) status = known;
    }
  }

  void read(const Json& value, const Field& field, std::vector<double>& samples) const {
    const auto is_time = [](const Json& sample) { return sample.is_number() && sample.get<double>() >= 0; };
    require(value.is_array() && std::ranges::all_of(value, is_time), field, "a list of times");
    value.get_to(samples);
  }

  void read(const Json& value, const Field& field, Params& params) const {
    const FieldReader members = inside(value, field);
    for (const auto& [name, scalar] : value.items()) {
      members.require(!scalar.is_structured(), {.key = name}, "a single value");
      if (scalar.is_boolean()) params.set(name, scalar.get<bool>());
      if (scalar.is_number_integer()) params.set(name, scalar.get<std::int64_t>());
      if (scalar.is_number_float()) params.set(name, scalar.get<double>());
      if (scalar.is_string()) params.set(name, scalar.get<std::string>());
    }
  }

  void read(const Json& value, const Field& field, std::vector<Metric>& metrics) const {
    const FieldReader members = inside(value, field);
    for (const auto& [name, figure] : value.items()) {
      if (!figure.is_null()) members.read(figure, {.key = name}, metrics.emplace_back(name, 0).second);
    }
  }

  void read(const Json& value, const Field& field, Ceilings& ceilings) const {
    ceilings = inside(value, field).all_fields<Ceilings>();
  }

  const Json* object_;
  std::string place_;
};

Row read_row(const FieldReader& reader) {
  auto row = reader.all_fields<Row>();
  // The name of an unknown status becomes the reason why the row is not ok.
  if (const auto name = reader.member("status").get<std::string>(); name != to_string(row.status)) {
    row.reason = row.reason.empty() ? name : name + ": " + row.reason;
  }
  return row;
}

// Parses JSON. `keep` sees each event of the parser, and returns false to drop the value that just ended.
template <typename Keep>
Json parse(std::string_view text, const std::string& origin, Keep keep) {
  try {
    return Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& value) {
      if (depth > kDeepestNesting) throw FileError(origin + ": nested too deeply for a result table");
      return keep(depth, event, value);
    });
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at line ..."
    throw FileError(fmt::format("{}: not valid JSON: {:.200}", origin, message.substr(message.find(' ') + 1)));
  }
}

Json parse(std::string_view text, const std::string& origin) {
  return parse(text, origin, [](int /*depth*/, Json::parse_event_t /*event*/, const Json& /*value*/) { return true; });
}

void check_format(const Json& root, const std::string& origin) {
  if (!root.contains("format")) throw NotATable(origin + ": not a result table, since it has no \"format\"");
  const Json& format = root["format"];
  if (format.is_number() && format > kFormat) {
    throw FileError(fmt::format("{}: format {} is newer than format {}, which this fusekit reads; update fusekit",
                                origin, format.dump(), kFormat));
  }
  if (format != kFormat) throw FileError(fmt::format("{}: unknown format {:.40}", origin, format.dump()));
}

}  // namespace

Table parse_table(std::string_view json, const std::string& origin) {
  // A config may have comments, and would then be reported as a damaged table.
  if (json.find("\"format\"") == std::string_view::npos && json.find("\"benchmarks\"") != std::string_view::npos) {
    throw NotATable(origin + ": not a result table, but a config");
  }

  // Each row is converted and dropped as soon as it ends, so a large table never exists as a JSON tree. A bad row is
  // reported only after the format is checked, because a newer format would explain the row.
  Table table;
  bool in_rows = false;
  std::string bad_row;
  const Json root = parse(json, origin, [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth == 1 && event == Json::parse_event_t::key) in_rows = value == "rows";
    if (!in_rows || depth != 2 || event != Json::parse_event_t::object_end) return true;
    try {
      const std::string place = fmt::format("{}: rows[{}]", origin, table.rows.size());
      if (bad_row.empty()) table.rows.push_back(read_row({value, place}));
    } catch (const FileError& error) {
      bad_row = error.what();
    }
    return false;
  });

  check_format(root, origin);
  const FieldReader reader(root, origin);
  const Json& leftovers = reader.member("rows");
  if (!leftovers.is_array() || !leftovers.empty()) throw FileError(origin + ": rows must be a list of objects");
  if (!bad_row.empty()) throw FileError(bad_row);
  table.meta = FieldReader(reader.member("meta"), origin + ": meta").all_fields<Meta>();
  return table;
}

Row parse_row(std::string_view json, const std::string& origin) {
  return read_row({parse(json, origin), origin + ": row"});
}

Meta parse_meta(std::string_view json, const std::string& origin) {
  return FieldReader(parse(json, origin), origin + ": meta").all_fields<Meta>();
}

}  // namespace fusekit::results
