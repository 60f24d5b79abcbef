// What the device can do at best, and from that the least time that a call can take.
#pragma once

#include <optional>
#include <string_view>

#include "results/table.h"
#include "run/device.h"

namespace fusekit::app {

/// Measures the copy rate, the GEMM rates, and the cost of a launch in the mode `timing`. A ceiling that cannot be
/// measured is logged and left empty.
///
/// The CPU has no ceilings: its caches, its threads and its emulated number formats put a call's time far to either
/// side of a limit from one copy and one product.
results::Ceilings measure_ceilings(Device& device, Timing timing);

/// The larger of the time to move `bytes` and to multiply `flops` in the number format, plus one launch.
std::optional<double> limit_us(const results::Ceilings& ceilings, double bytes, double flops, std::string_view format);

}  // namespace fusekit::app
