// Launchers of the k_update kernels.
#pragma once

#include "common/column_sums.h"
#include "common/rows.h"
#include "common/strip_plan.h"

namespace fusekit {

struct KUpdateInputs {
  DType dtype;
  int64_t rows;
  int64_t width;
  Rows k, a, ka;
};

/// A gradient that is null is not computed.
struct KUpdateGradients {
  Rows out, k, a;
  ColumnSums ka;
};

void launch_k_update(const KUpdateInputs& inputs, const Rows& out, const StripPlan& plan, const Stream& stream);

void launch_k_update_backward(const KUpdateInputs& inputs, const KUpdateGradients& gradients, const StripPlan& plan,
                              const Stream& stream);

}  // namespace fusekit
