#include "config/schema.h"

#include <nlohmann/json.hpp>
#include <variant>

#include "config/scalars.h"

namespace fusekit::config {
namespace {

using Json = nlohmann::ordered_json;

Json reference(const std::string& name) { return {{"$ref", "#/definitions/" + name}}; }

Json one_or_more(const Json& item) {
  return {{"anyOf", Json::array({item, {{"type", "array"}, {"minItems", 1}, {"items", item}}})}};
}

Json closed_object(const Json& properties, const std::vector<std::string>& required) {
  Json object = {{"type", "object"}, {"additionalProperties", false}, {"properties", properties}};
  if (!required.empty()) object["required"] = required;
  return object;
}

Json text() { return {{"type", "string"}, {"maxLength", kMaxTextBytes}}; }

Json size_or_range() {
  const Json size = {{"type", "integer"}, {"minimum", 0}};
  const auto range = [&](const std::string& key, int most, const char* description) {
    const Json bounds = {
        {"description", description}, {"type", "array"}, {"minItems", 2}, {"maxItems", most}, {"items", size}};
    return closed_object({{key, bounds}}, {key});
  };
  return {{"anyOf", Json::array({size, range("pow2", 2, "[first, last]: the powers of two from first to last"),
                                 range("range", 3, "[first, last, step]: last is included; step defaults to 1")})}};
}

Json option_value(const OptionSpec& option) {
  switch (option.type) {
    case OptionType::Bool:
      return {{"type", "boolean"}};
    case OptionType::Int:
      return reference("size");
    case OptionType::Float:
      return {{"type", "number"}};
    case OptionType::Enum:
      return {{"enum", option.allowed}};
    case OptionType::String:
      break;
  }
  return text();
}

Json shape(const OpSpec& op) {
  Json properties = {{"label", text()}};
  for (const std::string& axis : op.axes) properties[axis] = reference("sizes");
  return closed_object(properties, op.axes);
}

Json providers() {
  const Json op = {{"type", "string"}, {"pattern", "::"}, {"description", "a dispatcher op, such as my_ops::rms_norm"}};
  const Json with_role = closed_object(
      {{"op", op}, {"role", {{"enum", {"candidate", "baseline"}}}}, {"repeatable", {{"type", "boolean"}}}}, {"op"});
  return {{"type", "object"}, {"additionalProperties", {{"anyOf", Json::array({op, with_role})}}}};
}

Json benchmark(const OpSpec& op) {
  Json options = Json::object();
  for (const OptionSpec& option : op.options) {
    options[option.name] = one_or_more(option_value(option));
    std::visit([&](const auto& value) { options[option.name]["default"] = value; }, option.default_value);
  }
  return closed_object({{"op", {{"const", op.name}}},
                        {"dtypes", one_or_more({{"enum", op.dtypes}})},
                        {"passes", one_or_more({{"enum", op.passes}})},
                        {"shapes", one_or_more(reference(op.name + "_shape"))},
                        {"options", closed_object(options, {})},
                        {"providers", reference("providers")}},
                       {"op", "shapes"});
}

// Writes the schema with one definition a line, so that a new op is a small diff.
std::string layout(const Json& schema, const Json& definitions) {
  std::string lines = "{\n";
  for (const auto& item : schema.items()) lines += "  " + Json(item.key()).dump() + ": " + item.value().dump() + ",\n";
  std::string separator = "  \"definitions\": {\n";
  for (const auto& item : definitions.items()) {
    lines += separator + "    " + Json(item.key()).dump() + ": " + item.value().dump();
    separator = ",\n";
  }
  return lines + "\n  }\n}\n";
}

}  // namespace

std::string json_schema(std::span<const OpSpec> ops) {
  Json definitions = {{"size", size_or_range()}, {"sizes", one_or_more(reference("size"))}, {"providers", providers()}};
  Json names = Json::array();
  // "if" and "then" rather than "oneOf", so that an editor reports the mistake under the op that was named.
  Json by_op = Json::array();
  for (const OpSpec& op : ops) {
    definitions[op.name + "_shape"] = shape(op);
    definitions[op.name] = benchmark(op);
    names.push_back(op.name);
    by_op.push_back({{"if", {{"properties", {{"op", {{"const", op.name}}}}}}}, {"then", reference(op.name)}});
  }
  definitions["benchmark"] = {{"type", "object"},
                              {"required", Json::array({"op"})},
                              {"properties", {{"op", {{"enum", names}}}}},
                              {"allOf", by_op}};

  Json name = text();
  name["pattern"] = R"(^[^./\\][^/\\]*$)";
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "fusekit benchmark config"},
                 {"$comment", "Written by `fusekit schema`."},
                 {"allowComments", true},
                 {"allowTrailingCommas", true}};
  schema.update(closed_object({{"$schema", {{"type", "string"}}},
                               {"name", name},
                               {"description", {{"type", "string"}}},
                               {"benchmarks", one_or_more(reference("benchmark"))}},
                              {"benchmarks"}));
  return layout(schema, definitions);
}

}  // namespace fusekit::config
