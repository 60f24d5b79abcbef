// What a provider is to a run.
#pragma once

#include <cstdint>
#include <string_view>

namespace fusekit::results {

enum class Role : std::uint8_t {
  kCandidate,  ///< the kernel under test: held to every bound, and able to fail a comparison
  kBaseline,   ///< what candidates are timed against: fails the check only when plainly wrong, and no comparison
};

[[nodiscard]] constexpr std::string_view to_string(Role role) {
  return role == Role::kCandidate ? "candidate" : "baseline";
}

}  // namespace fusekit::results
