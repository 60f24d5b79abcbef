// Reads benchmark configs and expands them into cases. docs/configs.md describes the format.
//
//   std::vector<Config> configs = {load_config(path, ops)};
//   apply_set(configs, "hidden=1024,2048");
//   std::vector<Case> cases = expand(configs[0]);
//   apply_filter(cases, "bf16");
//
// Every function in this file throws ConfigError for bad input.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/error.h"
#include "config/op_spec.h"
#include "config/value_list.h"

namespace fusekit::config {

inline constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20;
inline constexpr std::size_t kMaxCases = 1'000'000;

/// One entry of `shapes`.
struct Shape {
  std::string label;
  std::vector<ValueList> axes;  ///< in the OpSpec's order
};

/// One entry of `benchmarks`: checked, but not yet expanded.
struct Benchmark {
  std::shared_ptr<const OpSpec> op;
  std::string place;  ///< the line and the JSON path, for messages
  std::vector<Shape> shapes;
  std::vector<ValueList> options;  ///< in the OpSpec's order
  std::vector<std::string> dtypes;
  std::vector<std::string> passes;
  std::vector<NamedOp> providers;
  bool passes_were_set = false;  ///< --set gave the passes, so a case that lacks such a pass is left out
};

struct Config {
  std::filesystem::path file;
  std::string name;  ///< safe as a file name; the file's stem unless the config gives one
  std::string description;
  std::vector<Benchmark> benchmarks;
};

Config load_config(const std::filesystem::path& file, std::span<const OpSpec> ops);

/// Does what load_config() does, given the file's bytes.
Config parse_config(std::string_view bytes, const std::filesystem::path& file, std::span<const OpSpec> ops);

/// `--set NAME=V,V`: replaces the values of an axis, an option, `dtype` or `pass` wherever a benchmark has NAME.
/// A name that no benchmark of any config has is refused.
void apply_set(std::span<Config> configs, std::string_view assignment);

/// How many cases a shape of `benchmark` stands for. The count stops at `kMaxCases + 1`.
std::size_t count_cases(const Benchmark& benchmark, const Shape& shape);

/// The cases in the order written, each once, with the providers of every benchmark that lists the case.
/// Passes vary fastest, then dtypes, options and axes.
/// A case that its op objects to is refused, so expand every config before running any. A case whose only fault is a
/// pass from --set is left out.
std::vector<Case> expand(const Config& config);

/// A case on one line: "rms_norm rows=1 hidden=1024 in_place=false bf16 fwd", then its label if it has one.
std::string describe(const Case& item);

/// `--filter TEXT`: keeps the cases whose description holds every word of `text`, in any letter case.
/// A word with `=` must match a whole `name=value`, so that "rows=1" leaves out rows=16. Besides axes and options,
/// the name may be `op`, `dtype`, `pass` or `label`.
void apply_filter(std::vector<Case>& cases, std::string_view text);

}  // namespace fusekit::config
