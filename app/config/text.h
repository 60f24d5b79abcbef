// From a file's bytes to strict JSON in UTF-8, with every line where it was.
#pragma once

#include <string>
#include <string_view>

namespace fusekit::config {

/// UTF-8 with "\n" line ends and no byte-order mark, from UTF-8, UTF-16 or UTF-32. Throws ConfigError.
std::string decode(std::string_view bytes);

/// Replaces comments, trailing commas and no-break spaces with spaces. Throws ConfigError for an unclosed comment.
std::string to_strict_json(std::string text);

}  // namespace fusekit::config
