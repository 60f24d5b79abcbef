// What a run left in a table or a journal, and whether another run may replace that.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "results/table.h"

namespace fusekit::results {

struct SavedRun {
  Meta meta;
  std::unordered_map<std::string, std::vector<Row>> cases;  ///< by case_key()

  /// Adds the cases of `rows`. A case that is here already loses its earlier rows.
  void put(std::span<const Row> rows);

  /// Whether any row of a fusekit provider has a time.
  [[nodiscard]] bool has_candidate_times() const;
};

/// Says why a run of `cases` under `meta` is no newer edition of `saved`, and so must not replace it: "holds times from
/// NVIDIA H100, and this run is on CPU". Returns "" if the run may go ahead.
[[nodiscard]] std::string objection_to_replacing(const SavedRun& saved, const Meta& meta, std::span<const Row> cases);

}  // namespace fusekit::results
