// Launchers of the token_mix kernels.
#pragma once

#include <array>

#include "common/column_sums.h"
#include "common/rows.h"
#include "common/sequences.h"
#include "token_mix/plan.h"

namespace fusekit::shift {

/// An operand for each mix. Those past the last mix are null.
using RowsOfMixes = std::array<Rows, kMostMixes>;

struct KernelInputs {
  DType dtype;
  int64_t width;
  Sequences sequences;
  Rows x, previous;  ///< null `previous` reads as 0
  int mix_count;
  RowsOfMixes mixes;
  unsigned fp32_mixes;  ///< bit i is set if mix i is fp32
};

/// A gradient that is null is not computed.
struct KernelGradients {
  RowsOfMixes outputs;
  Rows x;
  Rows previous;     ///< the rows of empty sequences are not written
  ColumnSums mixes;  ///< the mixes' gradients end to end, each padded to a pitch
};

void launch_forward(const KernelInputs& inputs, const RowsOfMixes& outputs, const Plan& plan, const Stream& stream);

void launch_backward(const KernelInputs& inputs, const KernelGradients& gradients, const Plan& plan,
                     const Stream& stream);

}  // namespace fusekit::shift
