// `fusekit report`: SVG plots and one self-contained HTML page.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fusekit::report {

struct Options {
  std::vector<std::string> results;  ///< each a result file, a folder of them, or a git revision
  std::filesystem::path out;
};

/// Writes index.html and the plots under `out`. Returns the exit status: 0, or 2 after logging what is wrong.
/// Writes nothing if that would replace a file that fusekit did not write.
[[nodiscard]] int run(const Options& options);

}  // namespace fusekit::report
