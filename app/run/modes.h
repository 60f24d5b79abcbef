// The timing modes and the passes, with the names that flags, configs and results give them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fusekit::app {

enum class Timing : std::uint8_t { kGraph, kCold, kHost };
enum class Pass : std::uint8_t { kForward, kBackward, kBoth };

inline constexpr std::array<std::string_view, 3> kTimingNames = {"graph", "cold", "host"};
inline constexpr std::array<std::string_view, 3> kPassNames = {"fwd", "bwd", "fwd+bwd"};

inline std::string to_string(Timing timing) { return std::string(kTimingNames.at(static_cast<std::size_t>(timing))); }

/// The enumerator whose place in `names` holds `name`.
template <typename Enum, std::size_t kCount>
Enum from_name(const std::array<std::string_view, kCount>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("unknown name '" + std::string(name) + "'");
  return static_cast<Enum>(found - names.begin());
}

}  // namespace fusekit::app
