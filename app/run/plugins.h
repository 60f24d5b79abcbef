// `--plugin`: shared libraries and Python files that register workloads, providers or dispatcher ops.
#pragma once

#include <filesystem>
#include <span>

namespace fusekit::app {

/// Loads the libraries for the rest of the process. Throws std::invalid_argument, with the file's name, for one that
/// cannot be loaded or that repeats a name.
void load_plugins(std::span<const std::filesystem::path> files);

}  // namespace fusekit::app
