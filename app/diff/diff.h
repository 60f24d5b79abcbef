// `fusekit diff`: what got faster, slower or less accurate between two sets of results.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>

#include "results/sources.h"

namespace fusekit::diff {

enum class Format : std::uint8_t { kText, kMarkdown, kJson };

struct Options {
  std::string old_side;  ///< a result file, a folder of them, or a git revision
  std::string new_side;
  double threshold_percent = 5;
  bool relative = false;       ///< compare speed-ups over the baseline instead of times
  bool allow_missing = false;  ///< a timed row that the new side lacks is no regression
  bool paired = false;         ///< the two sides' samples in one place were taken in one round, as by `compare`
  Format format = Format::kText;
  bool color = false;  ///< for kText; see logging::wants_color
};

/// Prints the comparison and returns the exit status: 0, 1 for a regression, or 2 after logging why the sides
/// cannot be read or compared.
[[nodiscard]] int run(const Options& options, std::ostream& out);

/// Prints the comparison of tables in memory, and returns 0 or 1. Throws where `run` would return 2.
[[nodiscard]] int print_comparison(std::span<const results::ConfigTables> old_side,
                                   std::span<const results::ConfigTables> new_side, const Options& options,
                                   std::ostream& out);

}  // namespace fusekit::diff
