// How a result table is laid out for people. The terminal, the Markdown file and the report share the layout.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "results/document.h"
#include "results/table.h"

namespace fusekit::results {

/// "1a2b3c4d5e6f", with "+dirty" if the source had changes.
[[nodiscard]] std::string describe_commit(const Meta& meta);

/// The device, the versions, the inputs and the ceilings.
[[nodiscard]] Section circumstances(const Meta& meta);

/// A line for each op and pass: the speed-up's geometric mean and range, and the mean fraction of the limit.
[[nodiscard]] Section summary(std::span<const Row> rows);

/// A section for each op with a line for each case, and notes that say why rows are not ok.
[[nodiscard]] std::vector<Section> case_sections(std::span<const Row> rows);

/// Whether any of `cases` does so much arithmetic for each byte that TFLOP/s is a better measure than GB/s.
[[nodiscard]] bool is_compute_heavy(std::span<const CaseRows> cases);

}  // namespace fusekit::results
