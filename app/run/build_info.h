// Which source and which binaries this process comes from.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace fusekit::app {

/// The commit that was checked out at build time, or "unknown" outside a git work tree.
extern const char* const kBuildCommit;

/// Whether the built source differed from kBuildCommit. Result tables do not count.
extern const bool kBuildDirty;

/// A hash of the bytes of the driver, the library and the plug-ins. Unlike the commit, the hash tells two dirty builds
/// apart.
std::string build_fingerprint(std::span<const std::filesystem::path> plugins);

}  // namespace fusekit::app
