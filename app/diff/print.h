// A comparison for people and for scripts.
#pragma once

#include <string>
#include <vector>

#include "diff/compare.h"
#include "results/document.h"

namespace fusekit::diff {

/// The comparison for a terminal or for Markdown. A long list is cut short, with a note that says so.
[[nodiscard]] std::vector<results::Section> to_sections(const Comparison& comparison, const Options& options);

/// The comparison as JSON, with every row on a line of its own.
[[nodiscard]] std::string to_json(const Comparison& comparison, const Options& options);

}  // namespace fusekit::diff
