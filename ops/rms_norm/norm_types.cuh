// What the launchers and kernels of the norms' two directions share.
#pragma once

#include "common/launch.cuh"
#include "common/rows.cuh"
#include "rms_norm/kernels.h"

namespace fusekit {

/// A row that fits in registers, of an operand of type `Element` that is read in step with an input of type T.
template <typename T, typename Element = T>
using ResidentRow = Row<Element, true, kVectorLength<T>, int>;

template <typename T, typename Element = T>
using StreamedRow = Row<Element, false, kVectorLength<T>>;

/// Calls `body` with the index and first column of each of the thread's vectors.
template <typename T, int kVectors, typename Body>
__device__ inline void for_each_vector(Body&& body) {
#pragma unroll
  for (int v = 0; v < kVectors; ++v) body(v, static_cast<int>((v * blockDim.x + threadIdx.x) * kVectorLength<T>));
}

/// Calls `body` with values of the element type and of the weight's type.
template <typename Body>
void with_norm_types(const NormProblem& problem, Body&& body) {
  with_type(problem.dtype,
            [&](auto type) { problem.weight_dtype == DType::Float ? body(type, float{}) : body(type, type); });
}

}  // namespace fusekit
