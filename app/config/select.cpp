// --set and --filter.
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "config/config.h"
#include "config/names.h"
#include "config/scalars.h"

namespace fusekit::config {
namespace {

using Words = std::vector<std::string>;

Words split_at_commas(std::string_view text) {
  Words words(1);
  for (const char c : text) {
    if (c == ',') {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

Words settable_names(std::span<const Config> configs) {
  Words names;
  const auto add = [&](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const Config& config : configs) {
    for (const Benchmark& benchmark : config.benchmarks) {
      std::ranges::for_each(benchmark.op->axes, add);
      std::ranges::for_each(benchmark.op->options, add, &OptionSpec::name);
    }
  }
  names.insert(names.end(), {"dtype", "dtypes", "pass", "passes"});
  return names;
}

ValueList parse_values(const Words& words, const OptionSpec& spec) {
  ValueList values;
  for (const std::string& word : words) values.add(parse_option(word, spec));
  return values;
}

template <typename Parse>
Words parse_names(Words words, const Parse& parse, const OpSpec& op) {
  for (std::string& word : words) word = parse(word, op);
  return words;
}

void set_values(Benchmark& benchmark, const std::string& name, const Words& words) {
  const OpSpec& op = *benchmark.op;
  if (name == "dtype" || name == "dtypes") benchmark.dtypes = parse_names(words, parse_dtype, op);
  if (name == "pass" || name == "passes") {
    benchmark.passes = parse_names(words, parse_pass, op);
    benchmark.passes_were_set = true;
  }
  for (std::size_t i = 0; i < op.axes.size(); ++i) {
    if (op.axes[i] != name) continue;
    const ValueList sizes = parse_values(words, axis_spec(name));
    for (Shape& shape : benchmark.shapes) shape.axes[i] = sizes;
  }
  for (std::size_t i = 0; i < op.options.size(); ++i) {
    if (op.options[i].name == name) benchmark.options[i] = parse_values(words, op.options[i]);
  }
}

/// One word of a filter. A word with `=` must match a whole NAME=VALUE, as written or in the canonical spelling.
struct FilterWord {
  std::string text;
  std::string plain_pair;  ///< NAME=VALUE in the canonical spelling; empty if the word has no `=`
};

FilterWord parse_filter_word(const std::string& word) {
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) return {word, ""};
  const std::string name = word.substr(0, equals);
  return {word, fmt::format("{}={}", name, plain_spelling(name, word.substr(equals + 1)))};
}

bool matches(const Case& item, std::span<const FilterWord> words) {
  const std::string description = fold(describe(item));
  const std::string pairs =
      fmt::format(" {} ", fold(fmt::format("op={} dtype={} pass={} label={} {}", item.op, item.dtype, item.pass,
                                           item.label, results::to_string(item.params))));
  const auto has = [&](const std::string& pair) { return pairs.find(fmt::format(" {} ", pair)) != std::string::npos; };
  return std::ranges::all_of(words, [&](const FilterWord& word) {
    if (word.plain_pair.empty()) return description.find(word.text) != std::string::npos;
    return has(word.text) || has(word.plain_pair);
  });
}

}  // namespace

void apply_set(std::span<Config> configs, std::string_view assignment) {
  try {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) throw ConfigError("expected NAME=VALUE,VALUE, as in hidden=1024,4096");
    const Words names = settable_names(configs);
    const std::string& name = names[match_name(assignment.substr(0, equals), names, "axis or option")];
    const Words words = split_at_commas(assignment.substr(equals + 1));
    for (Config& config : configs) {
      for (Benchmark& benchmark : config.benchmarks) set_values(benchmark, name, words);
    }
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("--set {}: {}", quote(assignment), error.what()));
  }
}

void apply_filter(std::vector<Case>& cases, std::string_view text) {
  std::istringstream stream(fold(text));
  std::vector<FilterWord> words;
  for (std::string word; stream >> word;) words.push_back(parse_filter_word(word));
  if (!words.empty()) std::erase_if(cases, [&](const Case& item) { return !matches(item, words); });
}

}  // namespace fusekit::config
