// How an op tells every live PathRecorder which kernel path it takes.
#pragma once

#include <string_view>

namespace fusekit {

/// False when nobody listens, so that a name which costs time to build can be skipped.
bool recording_paths();

void record_path(std::string_view name);

}  // namespace fusekit
