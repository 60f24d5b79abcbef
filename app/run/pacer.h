// Lets something other than the driver's own rounds decide when samples are taken.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

namespace fusekit::app {

/// A provider that is checked and ready to be timed.
struct Lane {
  std::string provider;
  int calls;                                      ///< in one sample
  std::function<void(int calls)> resize;          ///< sets the calls in one sample
  std::function<std::optional<double>()> sample;  ///< the microseconds of one call, or nothing after a failure
};

/// Must take at least one sample of each lane.
using Pacer = std::function<void(std::span<const Lane>)>;

}  // namespace fusekit::app
