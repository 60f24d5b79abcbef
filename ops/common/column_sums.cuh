// The first half of a column sum: from a block's registers to its row of partial sums.
#pragma once

#include "common/column_sums.h"
#include "common/vector.cuh"

namespace fusekit {

/// Adds `values` over threadIdx.y, in a fixed order. Threads with y = 0 get the total. The whole block must call.
template <int kMaxThreads, size_t N>
__device__ inline void sum_over_block_rows(Floats<N>& values) {
  __shared__ float staged[N][kMaxThreads];
  if (blockDim.y == 1) return;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
  for (int i = 0; i < N; ++i) staged[i][thread] = values[i];
  __syncthreads();
  // Every row of threads takes some of the N sums, so that tall blocks are no slower than flat ones.
  for (int i = threadIdx.y; i < N; i += blockDim.y) {
    float total = 0.0f;
#pragma unroll 4
    for (int y = 0; y < blockDim.y; ++y) total += staged[i][y * blockDim.x + threadIdx.x];
    staged[i][threadIdx.x] = total;
  }
  __syncthreads();
  if (threadIdx.y != 0) return;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = staged[i][threadIdx.x];
}

/// Adds up the block's sums for N columns from `column`, and stores them as partial row `part`.
/// The whole block must call, threads whose column is out of range too.
template <int kMaxThreads, size_t N>
__device__ inline void store_column_sums(const ColumnSums& sums, int part, int64_t column, Floats<N> values) {
  sum_over_block_rows<kMaxThreads>(values);
  if (threadIdx.y != 0 || column >= sums.width) return;
  if (sums.partials != nullptr) {
    store_packed(sums.partials + part * sums.pitch() + column, pack<float>(values));
  } else if (sums.dtype != DType::Float && N == 8 && column + N <= sums.width) {
    if constexpr (N == 8) {
      if (sums.dtype == DType::Half) {
        store_packed(static_cast<__half*>(sums.result) + column, pack<__half>(values));
      } else {
        store_packed(static_cast<__nv_bfloat16*>(sums.result) + column, pack<__nv_bfloat16>(values));
      }
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (column + i < sums.width) store_as(sums.dtype, sums.result, column + i, values[i]);
    }
  }
}

}  // namespace fusekit
