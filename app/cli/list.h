// `fusekit list`: what a config may say about each op.
#pragma once

#include <iosfwd>
#include <span>

#include "config/op_spec.h"

namespace fusekit::app {

void list_ops(std::span<const config::OpSpec> ops, std::ostream& out);

}  // namespace fusekit::app
