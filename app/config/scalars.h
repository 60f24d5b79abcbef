// Parses single values, for a config and for --set alike. A function's ConfigError gives the cause of a refusal, and
// the caller adds the file and line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "config/op_spec.h"

namespace fusekit::config {

/// Every case gets its own copy of a label or a string option, so the length of such text is bounded.
inline constexpr std::size_t kMaxTextBytes = 200;

std::int64_t parse_size(std::string_view text);
results::Value parse_option(std::string_view text, const OptionSpec& option);
std::string parse_dtype(std::string_view text, const OpSpec& op);
std::string parse_pass(std::string_view text, const OpSpec& op);

/// A value of the axis or option `name`, or of `dtype` or `pass`, as a case's description spells it. Never throws.
std::string plain_spelling(std::string_view name, std::string_view text);

/// Accepts one line of at most kMaxTextBytes.
std::string parse_label(std::string_view text);

/// Accepts a label that is safe as a file name: not hidden, and unable to leave the output folder.
std::string parse_file_name(std::string_view text);

/// An axis is read like an option that holds a size.
inline OptionSpec axis_spec(const std::string& name) { return {.name = name, .type = OptionType::Int}; }

}  // namespace fusekit::config
