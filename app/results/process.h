// Starting other programs, without a shell.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fusekit::results {

struct Command {
  std::vector<std::string> arguments;   ///< the first is the program, which is looked for on PATH
  std::map<int, int> descriptors = {};  ///< for each of these numbers in the child, one of this process's descriptors
  std::map<std::string, std::optional<std::string>> environment = {};  ///< variables to set, or to remove
  bool blocks_interrupt = false;                                       ///< Ctrl-C does not reach the child
};

/// Throws FileError if the program cannot be started.
[[nodiscard]] pid_t spawn(Command command);

/// Waits for the child's end, and returns the status that waitpid gives.
int wait_for(pid_t child);

}  // namespace fusekit::results
