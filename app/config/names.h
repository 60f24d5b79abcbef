// Matching what a person typed against the valid names.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace fusekit::config {

std::string_view trim(std::string_view text);

/// `text` in lower case, without leading or trailing space.
std::string fold(std::string_view text);

/// `text` in quotes for a message: cut short if long, and with every byte outside printable ASCII escaped.
std::string quote(std::string_view text);

/// The index of `text` among `names`, in any letter case. If no name matches, throws a ConfigError that calls
/// `text` an unknown `noun` and gives the nearest name.
std::size_t match_name(std::string_view text, std::span<const std::string> names, std::string_view noun);

}  // namespace fusekit::config
