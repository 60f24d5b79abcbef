// Launchers of the k_update kernels.
#pragma once

#include "common/column_sums.h"
#include "common/column_tile_plan.h"
#include "common/rows.h"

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

void launch_k_update(const KUpdateInputs& inputs, const Rows& out, const ColumnTilePlan& plan, const Stream& stream);

void launch_k_update_backward(const KUpdateInputs& inputs, const KUpdateGradients& gradients,
                              const ColumnTilePlan& plan, const Stream& stream);

}  // namespace fusekit
