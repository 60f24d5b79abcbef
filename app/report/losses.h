// The report's answer to "where do we lose?".
#pragma once

#include <span>

#include "report/page.h"
#include "results/document.h"

namespace fusekit::report {

/// A line for each candidate that fails, and then for each that is slower than its case's fastest baseline, the worst
/// first. A line links to the first plot that shows the candidate's row.
[[nodiscard]] results::Section losses(std::span<const Chapter> chapters);

}  // namespace fusekit::report
