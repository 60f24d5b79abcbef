// Which case of the old side goes with which case of the new side.
#pragma once

#include <span>
#include <vector>

#include "results/sources.h"

namespace fusekit::diff {

/// One case of one table. A side that lacks the case has no meta and no rows.
struct Case {
  const results::Meta* meta = nullptr;
  results::CaseRows rows = {};
};

struct CasePair {
  Case before;
  Case after;
};

/// The result of pair_cases(). The pointers refer to the paired tables, which must outlive the Pairing.
struct Pairing {
  std::vector<CasePair> pairs;    ///< every case of the new side, then the cases that the new side should have too
  std::size_t not_asked_for = 0;  ///< the old side's rows that the new side's runs had no reason to include
};

/// On each side, a config's newer narrowed and untimed tables take the place of its full table, case by case.
[[nodiscard]] Pairing pair_cases(std::span<const results::ConfigTables> old_side,
                                 std::span<const results::ConfigTables> new_side);

}  // namespace fusekit::diff
