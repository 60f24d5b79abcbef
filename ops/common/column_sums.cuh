// The first half of a column sum: from a CTA's registers to its row of partial sums.
#pragma once

#include "common/column_sums.h"
#include "common/vector.cuh"

namespace fusekit {

__device__ inline int thread_in_cta() { return threadIdx.y * blockDim.x + threadIdx.x; }

/// Stores finished sums of N columns, the first of which is in range, in partial row `row_split` or in the result.
template <size_t N>
__device__ inline void store_sums(const ColumnSums& sums, int row_split, int64_t column, const Floats<N>& values) {
  if (sums.partials != nullptr)
    return store_packed(sums.partials + row_split * sums.pitch() + column, pack<float>(values));
  const auto store = [&](auto* result) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (column + i < sums.width) result[column + i] = values[i];
    }
  };
  if (sums.dtype == DType::BFloat16) return store(static_cast<__nv_bfloat16*>(sums.result));
  sums.dtype == DType::Half ? store(static_cast<__half*>(sums.result)) : store(static_cast<float*>(sums.result));
}

/// Adds up the CTA's `values` in a fixed order, and stores the sums in partial row `row_split`. The whole CTA must
/// call.
///
/// Thread t holds sums for the N columns from `first_column + t % threads_per_row * N`. `threads_per_row` is a power of
/// two below a warp, or whole warps. `kCapacity` is the most threads that hold distinct sums once each warp has added
/// its own.
template <int kCapacity, size_t N>
__device__ inline void store_column_sums(const ColumnSums& sums, int row_split, int64_t first_column,
                                         int threads_per_row, Floats<N> values) {
  __shared__ alignas(kVectorBytes) float staged[kCapacity * N];
  const int thread = thread_in_cta();
  const int threads = blockDim.x * blockDim.y;
#pragma unroll 1
  for (int distance = threads_per_row; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (float& value : values) value += __shfl_xor_sync(~0U, value, distance);
  }
  const int per_warp = min(threads_per_row, kWarpSize);
  if (thread % kWarpSize < per_warp) {
    store_packed(staged + (thread / kWarpSize * per_warp + thread % kWarpSize) * N, pack<float>(values));
  }
  __syncthreads();

  const int filled = threads / kWarpSize * per_warp * N;
#pragma unroll 1
  for (int offset = thread * 4; offset < threads_per_row * N && first_column + offset < sums.width;
       offset += threads * 4) {
    Floats<4> total{};
#pragma unroll 4
    for (int index = offset; index < filled; index += threads_per_row * N) {
      const Floats<4> term = unpack(load_packed<4>(staged + index));
#pragma unroll
      for (int i = 0; i < 4; ++i) total[i] += term[i];
    }
    store_sums(sums, row_split, first_column + offset, total);
  }
}

}  // namespace fusekit
