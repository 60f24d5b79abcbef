// The implementations of Device. Everything else goes through open_device.
#pragma once

#include <memory>

#include "run/device.h"

namespace fusekit::app {

std::unique_ptr<Device> open_cpu();

#ifdef FUSEKIT_WITH_CUDA
int gpu_count();
std::unique_ptr<Device> open_gpu(int index);
#endif

}  // namespace fusekit::app
