// `fusekit worker`: answers the requests in protocol.h. Only the driver starts this command.
#pragma once

#include "run/run_command.h"

namespace fusekit::app {

/// Of `options`, only the device and the plug-ins count.
ExitStatus serve(const RunOptions& options);

}  // namespace fusekit::app
