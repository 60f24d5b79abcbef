// A comparison for people and for scripts.
#pragma once

#include <string>
#include <vector>

#include "diff/compare.h"
#include "results/document.h"

namespace fusekit::diff {

/// Long lists are cut short, and say so.
[[nodiscard]] std::vector<results::Section> to_sections(const Comparison& comparison, const Options& options);

/// Every row, one a line.
[[nodiscard]] std::string to_json(const Comparison& comparison, const Options& options);

}  // namespace fusekit::diff
