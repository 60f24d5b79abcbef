// Plug-ins in Python. They need a process that Python has started, where python/fusekit/driver/_host.py answers
// through three dispatcher ops. So the driver links no Python.
#pragma once

#include <filesystem>

namespace fusekit::app {

/// Runs the file, and adds the providers that it has declared. Throws std::invalid_argument outside Python.
void load_python_plugin(const std::filesystem::path& file);

/// A backward that raised in Python leaves its exception pending, and the next call into Python would fail on it.
void clear_python_exception();

}  // namespace fusekit::app
