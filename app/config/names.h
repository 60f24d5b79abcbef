// Matching what a person typed against the valid names.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace fusekit::config {

std::string_view trim(std::string_view text);

/// Lower case, without space around it.
std::string fold(std::string_view text);

/// In quotes for a message: cut short if long, and with nothing in it that a terminal would act on.
std::string quote(std::string_view text);

/// The index of `text` among `names`, in any letter case. Otherwise throws a ConfigError that calls it an unknown
/// `noun` and gives the nearest name.
std::size_t match_name(std::string_view text, std::span<const std::string> names, std::string_view noun);

}  // namespace fusekit::config
