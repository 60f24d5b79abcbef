// What a plug-in for the driver includes: RegisterWorkload and RegisterProvider (run/workload.h), the description of a
// case (run/problem.h, run/operand.h) and of a config's options (config/op_spec.h). All are in fusekit::app.
#pragma once

#include "run/checker/magnitude.h"
#include "run/plugin_stamp.h"
#include "run/workload.h"

namespace fusekit::app {

[[gnu::used]] static const char kPluginStamp[] = FUSEKIT_STAMP_PREFIX FUSEKIT_STAMP_NEEDS;

}  // namespace fusekit::app
