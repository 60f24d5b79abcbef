// The registered ops, for code that has no need of LibTorch.
#pragma once

#include <vector>

#include "config/op_spec.h"

namespace fusekit::app {

/// In order of name.
std::vector<config::OpSpec> op_specs();

}  // namespace fusekit::app
