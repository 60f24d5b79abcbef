// The driver's command line.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace fusekit::app {

/// Carries out `fusekit ARGUMENTS...`, with tables going to `out`, and returns the exit status. `program` is the
/// driver's executable, which is started as the worker. Without it, cases run in this process.
int execute(std::vector<std::string> arguments, std::ostream& out, bool color = false,
            const std::filesystem::path& program = {});

}  // namespace fusekit::app

/// `execute` for the Python package. The first argument is the program.
extern "C" int fusekit_main(int count, const char* const* arguments);
