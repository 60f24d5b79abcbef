#include "config/scalars.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "config/error.h"
#include "config/names.h"

namespace fusekit::config {
namespace {

using Aliases = std::map<std::string, std::string, std::less<>>;

[[noreturn]] void refuse(std::string_view text, std::string_view cause) {
  throw ConfigError(fmt::format("{} {}", quote(text), cause));
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The number that `text` spells, or nothing if `text` is not exactly one number in the type's range.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  Number value{};
  text = trim(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

double parse_float(std::string_view text) {
  const auto value = to_number<double>(text);
  if (!value || !std::isfinite(*value)) refuse(text, "is not a finite number");
  return *value;
}

bool parse_bool(std::string_view text) {
  const std::string word = fold(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  refuse(text, "is neither true nor false");
}

// The name that `text` is an alias of, or else `text`.
std::string_view resolve(std::string_view text, const Aliases& aliases) {
  const auto alias = aliases.find(fold(text));
  return alias == aliases.end() ? text : alias->second;
}

std::string_view resolve_dtype(std::string_view text) {
  static const Aliases aliases = {{"bfloat16", "bf16"}, {"float16", "fp16"}, {"f16", "fp16"},  {"half", "fp16"},
                                  {"float32", "fp32"},  {"f32", "fp32"},     {"float", "fp32"}};
  constexpr std::string_view kPrefix = "torch.";
  if (fold(text).starts_with(kPrefix)) text = trim(text).substr(kPrefix.size());
  return resolve(text, aliases);
}

std::string_view resolve_pass(std::string_view text) {
  static const Aliases aliases = {
      {"forward", "fwd"}, {"backward", "bwd"}, {"forward+backward", "fwd+bwd"}, {"fwd_bwd", "fwd+bwd"}};
  return resolve(text, aliases);
}

}  // namespace

std::int64_t parse_size(std::string_view text) {
  if (const std::string_view digits = trim(text); digits.size() > 1 && digits[0] == '0' && is_digit(digits[1])) {
    refuse(text, "has a leading zero; write a size without separators, such as 4096");
  }
  if (const auto whole = to_number<std::int64_t>(text); whole && *whole >= 0) return *whole;
  const auto value = to_number<double>(text);
  if (!value || std::isnan(*value)) refuse(text, "is not a size; write a whole number such as 4096");
  if (*value < 0) refuse(text, "is negative; a size is 0 or more");
  // From 2^53 on, a double may not be the number that was written.
  if (*value >= 0x1p53) refuse(text, "is too large for a size");
  if (*value != std::floor(*value)) refuse(text, "is fractional; a size is a whole number");
  return static_cast<std::int64_t>(*value);
}

results::Value parse_option(std::string_view text, const OptionSpec& option) {
  switch (option.type) {
    case OptionType::Bool:
      return parse_bool(text);
    case OptionType::Int:
      return parse_size(text);
    case OptionType::Float:
      return parse_float(text);
    case OptionType::Enum:
      return option.allowed[match_name(text, option.allowed, option.name)];
    case OptionType::String:
      break;
  }
  return fold(parse_label(text));
}

std::string parse_dtype(std::string_view text, const OpSpec& op) {
  return op.dtypes[match_name(resolve_dtype(text), op.dtypes, op.name + " dtype")];
}

std::string parse_pass(std::string_view text, const OpSpec& op) {
  return op.passes[match_name(resolve_pass(text), op.passes, op.name + " pass")];
}

std::string plain_spelling(std::string_view name, std::string_view text) {
  if (name == "dtype") return std::string(resolve_dtype(text));
  if (name == "pass") return std::string(resolve_pass(text));
  const auto number = to_number<double>(text);
  if (name == "label" || !number || to_number<std::int64_t>(text)) return std::string(text);
  const bool whole = *number == std::floor(*number) && std::abs(*number) < 0x1p53;
  return whole ? std::to_string(static_cast<std::int64_t>(*number)) : results::to_string(results::Value(*number));
}

std::string parse_label(std::string_view text) {
  text = trim(text);
  if (text.size() > kMaxTextBytes) refuse(text, fmt::format("is longer than {} bytes", kMaxTextBytes));
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == '\x7F'; })) {
    refuse(text, "holds a line break or another control character");
  }
  return std::string(text);
}

std::string parse_file_name(std::string_view text) {
  std::string name = parse_label(text);
  if (name.empty() || name.starts_with('.') || name.find_first_of("/\\") != std::string::npos) {
    refuse(text, "cannot name result files; a name is not empty, has no slash and does not start with a dot");
  }
  return name;
}

}  // namespace fusekit::config
