// The line that stays below the log on a terminal.
#pragma once

#include <string>

namespace fusekit::logging {

/// Replaces the line; an empty one removes it. Messages are written above it.
void set_status_line(std::string line);

}  // namespace fusekit::logging
