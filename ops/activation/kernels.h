// The launcher of the activations' backward kernel.
#pragma once

#include "common/column_sums.h"
#include "common/column_tile_plan.h"
#include "common/rows.h"
#include "fusekit/activation.h"

namespace fusekit {

/// `saved`, `dz` and `sums` may each be null.
struct ActivationBackward {
  DType dtype;
  Activation activation;
  bool after_tf32;  ///< `saved` came from a TF32 product, so full fp32 accuracy would be wasted
  PdlDependency dependency;
  int64_t rows;
  int64_t width;
  Rows grad, saved, dz;
  ColumnSums sums;
};

void launch_activation_backward(const ActivationBackward& problem, const ColumnTilePlan& plan, const Stream& stream);

}  // namespace fusekit
