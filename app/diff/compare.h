// Matching the rows of two sides, and summing up how they changed.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "diff/diff.h"
#include "diff/judge.h"
#include "results/sources.h"

namespace fusekit::diff {

/// The geometric mean of the slowdowns of one op and provider, over the rows that were timed on both sides.
struct Mean {
  std::string op;
  std::string provider;
  std::size_t rows = 0;
  double slowdown = 1;
};

/// A row that only one side has.
struct LoneRow {
  const Row* row = nullptr;
  bool is_regression = false;  ///< a candidate that is new and fails, or that was timed and is gone
};

/// The result of compare(). The rows' pointers refer to the compared tables, which must outlive the Comparison.
struct Comparison {
  std::vector<Change> changes;    ///< every matched row: regressions first, then by verdict, the worst first
  std::vector<LoneRow> added;     ///< regressions first
  std::vector<LoneRow> removed;   ///< regressions first
  std::size_t not_asked_for = 0;  ///< see Pairing
  std::vector<Mean> means;
  std::vector<std::string> warnings;  ///< reasons to doubt that the sides can be compared

  [[nodiscard]] std::size_t regressions() const;
  [[nodiscard]] std::size_t count(Verdict verdict) const;
};

/// The sides have no row in common, or their times are from different devices.
class NotComparable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws NotComparable.
[[nodiscard]] Comparison compare(std::span<const results::ConfigTables> old_side,
                                 std::span<const results::ConfigTables> new_side, const Options& options);

}  // namespace fusekit::diff
