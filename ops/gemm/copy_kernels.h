// Launchers of the kernels that copy a GEMM's operand into another layout.
#pragma once

#include "common/stream.h"
#include "gemm/problem.h"

namespace fusekit {

/// A copy of `source` into `target`, whose rows TMA can fetch and are padded to whole vectors.
struct PaddedCopy {
  Matrix source;
  Matrix target;  ///< with no rows if there is nothing to copy
};

/// Both copies in one launch.
void launch_padded_copies(const PaddedCopy& one, const PaddedCopy& other, DType dtype, const Stream& stream);

/// Copies an fp32 matrix whose rows TMA could fetch into a matrix whose columns TMA can fetch.
void launch_relayout(const Matrix& source, const Matrix& target, const Stream& stream);

}  // namespace fusekit
