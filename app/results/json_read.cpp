#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "results/json_format.h"

namespace fusekit::results {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kDeepestNesting = 64;

// The members of one JSON object. An absent member and a null one read the same, and a wrong type names its place.
class Members {
 public:
  Members(const Json& object, std::string place) : object_(&object), place_(std::move(place)) {
    if (!object.is_object() && !object.is_null()) throw FileError(place_ + " must be an object");
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const {
    throw FileError(fmt::format("{}.{} must be {}", place_, key, expected));
  }

  [[nodiscard]] const Json& get(std::string_view key) const {
    static const Json absent;
    const auto found = object_->find(key);
    return found == object_->end() ? absent : *found;
  }

  [[nodiscard]] Members object(std::string_view key) const { return {get(key), fmt::format("{}.{}", place_, key)}; }

  [[nodiscard]] std::string text(std::string_view key) const {
    return read<std::string>(key, &Json::is_string, "a string").value_or("");
  }

  [[nodiscard]] std::string name(std::string_view key) const {
    std::string value = text(key);
    if (value.empty()) refuse(key, "a name");
    return value;
  }

  [[nodiscard]] bool flag(std::string_view key) const {
    return read<bool>(key, &Json::is_boolean, "true or false").value_or(false);
  }

  template <typename Integer>
  [[nodiscard]] std::optional<Integer> integer(std::string_view key) const {
    return read<Integer>(key, &Json::is_number_integer, "an integer");
  }

  [[nodiscard]] std::optional<double> number(std::string_view key) const {
    return read<double>(key, &Json::is_number, "a number");
  }

  [[nodiscard]] std::optional<double> time(std::string_view key) const {
    const std::optional<double> value = number(key);
    if (value.value_or(0) < 0) refuse(key, "a time of 0 or more");
    return value;
  }

  [[nodiscard]] std::vector<double> times(std::string_view key) const {
    const Json& list = get(key);
    if (!list.is_array() && !list.is_null()) refuse(key, "a list of times");
    std::vector<double> values;
    values.reserve(list.size());
    for (const Json& value : list) {
      if (!value.is_number() || value.get<double>() < 0) refuse(key, "a list of times");
      values.push_back(value.get<double>());
    }
    return values;
  }

  [[nodiscard]] Params as_params() const {
    Params params;
    for (auto member = object_->begin(); member != object_->end(); ++member) {
      if (member->is_structured()) refuse(member.key(), "a single value");
      if (member->is_boolean()) params.set(member.key(), member->get<bool>());
      if (member->is_number_integer()) params.set(member.key(), member->get<std::int64_t>());
      if (member->is_number_float()) params.set(member.key(), member->get<double>());
      if (member->is_string()) params.set(member.key(), member->get<std::string>());
    }
    return params;
  }

  [[nodiscard]] std::vector<Metric> as_metrics() const {
    std::vector<Metric> metrics;
    for (auto member = object_->begin(); member != object_->end(); ++member) {
      if (const auto value = number(member.key())) metrics.emplace_back(member.key(), *value);
    }
    return metrics;
  }

 private:
  template <typename T>
  std::optional<T> read(std::string_view key, bool (Json::*has_type)() const noexcept, std::string_view type) const {
    const Json& value = get(key);
    if (value.is_null()) return std::nullopt;
    if (!(value.*has_type)()) refuse(key, type);
    return value.get<T>();
  }

  const Json* object_;
  std::string place_;
};

// A status that this version does not know is still a reason why the row is not ok.
void read_status(const Members& members, Row& row) {
  const std::string name = members.name("status");
  row.reason = members.text("reason");
  for (const Status status : {Status::kOk, Status::kSkipped, Status::kOutOfMemory, Status::kFailed, Status::kError}) {
    row.status = status;
    if (name == to_string(status)) return;
  }
  row.reason = row.reason.empty() ? name : name + ": " + row.reason;
}

Row read_row(const Members& members) {
  Row row;
  row.op = members.name("op");
  row.params = members.object("params").as_params();
  row.dtype = members.name("dtype");
  row.pass = members.name("pass");
  row.provider = members.name("provider");
  row.timing = members.name("timing");
  row.label = members.text("label");
  read_status(members, row);
  row.path = members.text("path");
  row.warm = members.flag("warm");
  row.throttled = members.flag("throttled");
  row.samples_us = members.times("samples_us");
  row.median_us = members.time("median_us");
  row.p20_us = members.time("p20_us");
  row.p80_us = members.time("p80_us");
  row.gb_per_s = members.number("gb_per_s");
  row.tflop_per_s = members.number("tflop_per_s");
  row.limit_fraction = members.number("limit_fraction");
  row.speedup = members.number("speedup");
  row.kernels = members.integer<std::int64_t>("kernels");
  row.peak_bytes = members.integer<std::int64_t>("peak_bytes");
  row.error = members.number("error");
  row.metrics = members.object("metrics").as_metrics();
  return row;
}

Meta read_meta(const Members& members) {
  const Members ceilings = members.object("ceilings");
  return {.name = members.text("name"),
          .commit = members.text("commit"),
          .dirty = members.flag("dirty"),
          .device = members.text("device"),
          .driver_version = members.text("driver_version"),
          .cuda_version = members.text("cuda_version"),
          .libtorch_version = members.text("libtorch_version"),
          .seed = members.integer<std::uint64_t>("seed").value_or(0),
          .distribution = members.text("distribution"),
          .ceilings = {.copy_gb_per_s = ceilings.number("copy_gb_per_s"),
                       .launch_us = ceilings.number("launch_us"),
                       .gemm_tflop_per_s = ceilings.object("gemm_tflop_per_s").as_metrics()},
          .fingerprint = members.text("fingerprint"),
          .extra = members.object("extra").as_params(),
          .config = members.text("config"),
          .finished = members.text("finished"),
          .partial = members.flag("partial")};
}

// `keep` sees each event of the parser, and can drop the value that just ended.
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
  // reported last, because a newer format is the better explanation.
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
  const Members members(root, origin);
  const Json& leftovers = members.get("rows");
  if (!leftovers.is_array() || !leftovers.empty()) throw FileError(origin + ": rows must be a list of objects");
  if (!bad_row.empty()) throw FileError(bad_row);
  table.meta = read_meta({members.get("meta"), origin + ": meta"});
  return table;
}

Row parse_row(std::string_view json, const std::string& origin) {
  return read_row({parse(json, origin, [](int, Json::parse_event_t, const Json&) { return true; }), origin + ": row"});
}

Meta parse_meta(std::string_view json, const std::string& origin) {
  return read_meta(
      {parse(json, origin, [](int, Json::parse_event_t, const Json&) { return true; }), origin + ": meta"});
}

}  // namespace fusekit::results
