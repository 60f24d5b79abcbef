// The launchers of gated_activation's kernels.
#pragma once

#include "common/column_tile_plan.h"
#include "common/rows.h"
#include "fusekit/activation.h"

namespace fusekit {

struct GateInputs {
  DType dtype;
  Activation activation;
  int64_t rows;
  int64_t width;
  Rows gate;
  Rows up;   ///< null stands for 1
  int tail;  ///< the elements of contiguous operands that follow the last row: fewer than a vector
};

/// Each result may be null.
struct GateBackward {
  Rows dh;
  Rows dgate, dup, h;
};

void launch_gate(const GateInputs& inputs, const Rows& h, const ColumnTilePlan& plan, const Stream& stream);

void launch_gate_backward(const GateInputs& inputs, const GateBackward& backward, const ColumnTilePlan& plan,
                          const Stream& stream);

}  // namespace fusekit
