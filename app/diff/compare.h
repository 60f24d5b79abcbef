// Matching the rows of two sides, and summing up how they changed.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "diff/diff.h"
#include "diff/judge.h"

namespace fusekit::diff {

/// The geometric mean of the slowdowns of one op and provider, over the rows that were timed on both sides.
struct Mean {
  std::string op;
  std::string provider;
  std::size_t rows = 0;
  double slowdown = 1;
};

/// Points into the tables that it was made from.
struct Comparison {
  std::vector<Change> changes;  ///< every matched row: regressions first, then by verdict, the worst first
  std::vector<const Row*> added;
  std::vector<const Row*> removed;
  std::vector<Mean> means;
  std::vector<std::string> warnings;  ///< reasons to doubt that the sides can be compared

  [[nodiscard]] std::size_t regressions() const;
  [[nodiscard]] std::size_t count(Verdict verdict) const;
};

[[nodiscard]] Comparison compare(std::span<const results::Table> old_tables, std::span<const results::Table> new_tables,
                                 const Options& options);

}  // namespace fusekit::diff
