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
/// call. Several results share the barrier; they have one width, and any of them may be null.
///
/// Thread t holds sums for the N columns from `first_column + t % threads_per_row * N`. `threads_per_row` is a power of
/// two below a warp, or whole warps. `kCapacity` is the most threads that hold distinct sums once each warp has added
/// its own.
template <int kCapacity, size_t N, size_t kResults>
__device__ inline void store_column_sums(const std::array<const ColumnSums*, kResults>& results, int row_split,
                                         int64_t first_column, int threads_per_row,
                                         std::array<Floats<N>, kResults> values) {
  __shared__ alignas(kVectorBytes) float staged[kResults][kCapacity * N];
  const auto for_each_result = [](auto&& body) {
#pragma unroll
    for (int r = 0; r < kResults; ++r) body(r);
  };
  const int thread = thread_in_cta();
  const int threads = blockDim.x * blockDim.y;
#pragma unroll 1
  for (int distance = threads_per_row; distance < kWarpSize; distance *= 2) {
    for_each_result([&](int r) {
#pragma unroll
      for (float& value : values[r]) value += __shfl_xor_sync(~0U, value, distance);
    });
  }
  const int per_warp = min(threads_per_row, kWarpSize);
  if (thread % kWarpSize < per_warp) {
    for_each_result([&](int r) {
      store_packed(staged[r] + (thread / kWarpSize * per_warp + thread % kWarpSize) * N, pack<float>(values[r]));
    });
  }
  __syncthreads();

  const int filled = threads / kWarpSize * per_warp * N;
#pragma unroll 1
  for (int offset = thread * 4; offset < threads_per_row * N && first_column + offset < results[0]->width;
       offset += threads * 4) {
    Floats<4> totals[kResults] = {};
#pragma unroll 4
    for (int index = offset; index < filled; index += threads_per_row * N) {
      for_each_result([&](int r) {
        const Floats<4> term = unpack(load_packed<4>(staged[r] + index));
#pragma unroll
        for (int i = 0; i < 4; ++i) totals[r][i] += term[i];
      });
    }
    for_each_result([&](int r) {
      if (kResults > 1 && results[r]->result == nullptr) return;
      store_sums(*results[r], row_split, first_column + offset, totals[r]);
    });
  }
}

/// The same for one result.
template <int kCapacity, size_t N>
__device__ inline void store_column_sums(const ColumnSums& sums, int row_split, int64_t first_column,
                                         int threads_per_row, const Floats<N>& values) {
  store_column_sums<kCapacity, N, 1>({&sums}, row_split, first_column, threads_per_row, {values});
}

}  // namespace fusekit
