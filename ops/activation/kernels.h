// The launcher of the activations' backward kernel.
#pragma once

#include "common/column_sums.h"
#include "common/rows.h"
#include "common/strip_plan.h"
#include "fusekit/activation.h"

namespace fusekit {

/// `saved`, `dz` and `sums` may each be null.
struct ActivationBackward {
  DType dtype;
  Activation activation;
  bool after_tf32;  ///< `saved` came from a TF32 product, so full fp32 accuracy would be wasted
  Prior prior;
  int64_t rows;
  int64_t width;
  Rows grad, saved, dz;
  ColumnSums sums;
};

void launch_activation_backward(const ActivationBackward& problem, const StripPlan& plan, const Stream& stream);

}  // namespace fusekit
