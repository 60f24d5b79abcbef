// The launcher of the Hopper GEMM engine.
#pragma once

#include "common/stream.h"
#include "gemm/plan.h"

namespace fusekit {

/// How a product relates to the kernel just before it in the stream.
enum class Prior {
  Unknown,
  /// An engine product that writes nothing this one touches, and reads nothing this one writes. This one then starts
  /// on each SM as soon as the other leaves it, which fills the other's last wave.
  IndependentProduct,
};

/// Asks the driver once for each device, which must be current.
const GemmDevice& gemm_device(const DeviceInfo& device);

void launch_gemm(const GemmProblem& problem, const GemmPlan& plan, Prior prior, const Stream& stream);

}  // namespace fusekit
