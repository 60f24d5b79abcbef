// What the launchers and kernels of the norms' two directions share.
//
// A kernel has up to three element types. T is the type of x, y and their gradients. S is the type of the residual
// stream: the residual, the sum and their gradients. W is the weight's type. S and W are each T or float, and a thread
// takes as many of their elements at a time as a vector of T has.
#pragma once

#include "common/launch.cuh"
#include "common/rows.cuh"
#include "rms_norm/kernels.h"

namespace fusekit {

/// Calls `body` with the index and first column of each of the thread's vectors.
template <typename T, int kVectors, typename Body>
__device__ inline void for_each_vector(Body&& body) {
#pragma unroll
  for (int v = 0; v < kVectors; ++v) body(v, static_cast<int>((v * blockDim.x + threadIdx.x) * kVectorLength<T>));
}

/// Calls `body` with values of T and S.
template <typename Body>
void with_stream_types(const NormProblem& problem, Body&& body) {
  with_type(problem.dtype,
            [&](auto t) { with_type_or_float<decltype(t)>(problem.stream_dtype, [&](auto s) { body(t, s); }); });
}

/// Calls `body` with values of T, S and W.
template <typename Body>
void with_norm_types(const NormProblem& problem, Body&& body) {
  with_stream_types(problem, [&](auto t, auto s) {
    with_type_or_float<decltype(t)>(problem.weight_dtype, [&](auto w) { body(t, s, w); });
  });
}

}  // namespace fusekit
