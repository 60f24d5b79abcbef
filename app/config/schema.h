#pragma once

#include <span>
#include <string>

#include "config/op_spec.h"

namespace fusekit::config {

/// A JSON Schema for configs of these ops, for completion and checks in an editor. The schema has the canonical
/// spellings only; load_config() also accepts aliases.
std::string json_schema(std::span<const OpSpec> ops);

}  // namespace fusekit::config
