// The line that stays below the log on a terminal.
#pragma once

#include <string>

namespace fusekit::logging {

/// Replaces the status line, or removes it if `line` is empty. Log messages appear above the status line.
void set_status_line(std::string line);

}  // namespace fusekit::logging
