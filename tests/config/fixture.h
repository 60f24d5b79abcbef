// Ops and shorthands for the config tests.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace fusekit::config {

inline const std::vector<OpSpec>& test_ops() {
  static const std::vector<OpSpec> ops = {
      {.name = "rms_norm",
       .axes = {"rows", "hidden"},
       .options = {{"in_place", OptionType::Bool, false}},
       .objection =
           [](const Case& item) { return item.params.flag("in_place") && item.pass != "fwd" ? "no backward" : ""; }},
      {.name = "matmul",
       .axes = {"m", "k", "n"},
       .options = {{"activation", OptionType::Enum, std::string("none"), {"none", "relu", "gelu", "gelu_tanh"}},
                   {"kernel", OptionType::String, std::string("auto")},
                   {"splits", OptionType::Int, std::int64_t{1}},
                   {"scale", OptionType::Float, 1.0}}},
  };
  return ops;
}

inline Config parse(std::string_view text) { return parse_config(text, "dir/test.json", test_ops()); }

inline std::vector<Case> cases_of(std::string_view text) { return expand(parse(text)); }

inline std::vector<std::string> described(const std::vector<Case>& cases) {
  std::vector<std::string> lines;
  lines.reserve(cases.size());
  for (const Case& item : cases) lines.push_back(describe(item));
  return lines;
}

/// The message that `action` is refused with.
template <typename Action>
std::string refusal_from(const Action& action) {
  try {
    action();
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "(accepted)";
}

inline std::string refusal(std::string_view text) {
  return refusal_from([&] { cases_of(text); });
}

/// A config of one benchmark with these members.
inline std::string benchmark(const std::string& members) { return R"({"benchmarks": [{)" + members + "}]}"; }

/// A config of one rms_norm benchmark with these rows.
inline std::string with_rows(const std::string& rows, const std::string& more = "") {
  return benchmark(R"("op": "rms_norm", "shapes": {"hidden": 8, "rows": )" + rows + "}" + more);
}

/// A config of one matmul case with these options.
inline std::string with_options(const std::string& options) {
  return benchmark(R"("op": "matmul", "shapes": {"m": 1, "k": 2, "n": 3}, "options": {)" + options + "}");
}

}  // namespace fusekit::config
