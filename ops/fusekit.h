// fusekit's public C++ API. Each part is documented in its own header, which may also be included alone.
#pragma once

#include "fusekit/cumsum.h"          // running sums
#include "fusekit/kernel_paths.h"    // see which kernel ran, or force a choice
#include "fusekit/modules.h"         // torch::nn modules on the ops
#include "fusekit/ops.h"             // the ops
#include "fusekit/rwkv7.h"           // RWKV-7's ops
#include "fusekit/rwkv7_time_mix.h"  // and its time-mixing block
