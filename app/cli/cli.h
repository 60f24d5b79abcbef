// The driver's command line.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace fusekit::app {

/// Carries out `fusekit ARGUMENTS...`, with tables going to `out`, and returns the exit status.
int execute(std::vector<std::string> arguments, std::ostream& out, bool color = false);

}  // namespace fusekit::app
