// The three kinds of plot. Each returns an SVG image, with `subtitle` under the panel's title.
#pragma once

#include <string>

#include "report/panels.h"
#include "report/quantity.h"

namespace fusekit::report {

/// For a panel with one axis: a line for each provider with its 20-80% band, and the limit.
[[nodiscard]] std::string line_plot(const Panel& panel, Quantity quantity, const std::string& subtitle);

/// For listed shapes: a bar for each provider with its 20-80% range, and the limit.
[[nodiscard]] std::string bar_plot(const Panel& panel, Quantity quantity, const std::string& subtitle);

/// For a panel with two axes: the first candidate's speed-up over the fastest baseline.
[[nodiscard]] std::string heat_map(const Panel& panel, const std::string& subtitle);

}  // namespace fusekit::report
