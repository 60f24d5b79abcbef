// The launchers of the cumsum kernels.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"
#include "cumsum/line_plan.h"
#include "cumsum/plan.h"
#include "cumsum/segments.h"

namespace fusekit::scan {

struct Params {
  const void* x = nullptr;
  void* y = nullptr;
  uint32_t* scratch = nullptr;  ///< `plan.scratch_words()` words, uninitialised
  DType x_dtype = DType::Float;
  DType y_dtype = DType::Float;
  float scale = 1.0F;
  bool exclusive = false;
  Segments segments;
  Plan plan;
};

void launch_cumsum(const Params& params, const Stream& stream);

struct LineParams {
  const void* x = nullptr;
  void* y = nullptr;
  float* totals = nullptr;  ///< `plan.scratch_floats()` floats, uninitialised
  DType dtype = DType::Float;
  LinePlan plan;
};

void launch_line_scan(const LineParams& params, const Stream& stream);

}  // namespace fusekit::scan
