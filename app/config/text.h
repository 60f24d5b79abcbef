// Turns a config file's bytes into strict JSON in UTF-8. Line numbers do not change, so messages can quote them.
#pragma once

#include <string>
#include <string_view>

namespace fusekit::config {

/// Converts UTF-8, UTF-16 or UTF-32 to UTF-8 with "\n" line ends and no byte-order mark. Throws ConfigError.
std::string decode(std::string_view bytes);

/// Replaces comments, trailing commas and no-break spaces with spaces. Throws ConfigError for an unclosed comment.
std::string to_strict_json(std::string text);

}  // namespace fusekit::config
