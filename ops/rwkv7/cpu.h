#pragma once

#include "rwkv7/arguments.h"

namespace fusekit::rwkv7 {

Path choose_cpu_path(const Arguments& arguments);

}  // namespace fusekit::rwkv7
