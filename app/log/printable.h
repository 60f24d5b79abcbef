// Text from a file or a command line, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace fusekit::logging {

/// One line of valid UTF-8. A space replaces each character that could drive a terminal, reorder the text around it or
/// break an XML file, and each byte that is not UTF-8.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace fusekit::logging
