// `fusekit diff`: what got faster, slower or less accurate between two sets of results.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace fusekit::diff {

enum class Format : std::uint8_t { kText, kMarkdown, kJson };

struct Options {
  std::string old_side;  ///< a result file, a folder of them, or a git revision
  std::string new_side;
  double threshold_percent = 5;
  bool relative = false;       ///< compare speed-ups over the baseline instead of times
  bool allow_missing = false;  ///< a timed row that the new side lacks is no regression
  Format format = Format::kText;
  bool color = false;  ///< for kText; see logging::wants_color
};

/// Prints the comparison and returns the exit status: 0, 1 for a regression, or 2 after logging why the sides
/// cannot be read or compared.
[[nodiscard]] int run(const Options& options, std::ostream& out);

}  // namespace fusekit::diff
