// `fusekit compare`: two builds, timed in alternating rounds on one device.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "diff/diff.h"
#include "run/run_command.h"

namespace fusekit::app {

struct CompareOptions {
  RunOptions run;  ///< with `out` empty, no table is written
  diff::Options verdicts = {.old_side = {}, .new_side = {}, .threshold_percent = 1.5, .paired = true};
  std::vector<std::string> cmake_arguments;  ///< for a side that is a revision
};

/// Prints the comparison as `diff` does, and returns 0, or 1 for a regression. Throws for a wrong call or a bad file.
int compare_command(const CompareOptions& options, std::ostream& out);

}  // namespace fusekit::app
