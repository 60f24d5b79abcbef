// Reading and writing one row of a `Rows`, a vector at a time.
#pragma once

#include "common/ptx/prefetch.cuh"
#include "common/rows.h"
#include "common/vector.cuh"

namespace fusekit {

/// With `kVectorized` the launcher vouches for the layout, and the element-wise route is compiled out.
template <typename T, bool kVectorized, int N = kVectorLength<T>>
class Row {
 public:
  __device__ Row(const Rows& rows, int64_t index, int64_t width)
      : rows_(rows), start_(static_cast<T*>(rows.data) + offset(rows, index)), width_(width) {}

  /// Elements past the row's end read as zero. `column` itself must lie in the row.
  __device__ Packed<T, N> load(int64_t column) const {
    return kVectorized || rows_.vectorized ? load_packed<N>(start_ + column) : gather(column);
  }

  __device__ void store(int64_t column, const Floats<N>& values) const {
    kVectorized || rows_.vectorized ? store_packed(start_ + column, pack<T>(values)) : scatter(column, values);
  }

  __device__ void prefetch(int64_t column) const {
    if (kVectorized) ptx::prefetch_l2(start_ + column);
  }

 private:
  __device__ Packed<T, N> gather(int64_t column) const {
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = column + i < width_ ? static_cast<float>(start_[(column + i) * rows_.column_stride]) : 0.0f;
    }
    return pack<T>(values);
  }

  __device__ void scatter(int64_t column, const Floats<N>& values) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (column + i < width_) start_[(column + i) * rows_.column_stride] = static_cast<T>(values[i]);
    }
  }

  __device__ static int64_t offset(const Rows& rows, int64_t index) {
    if (rows.inner_size == 0) return index * rows.inner_stride;
    // Several outer dimensions are used only below 2^32 rows, where division is cheap.
    const uint32_t above = static_cast<uint32_t>(index) / rows.inner_size;
    const uint32_t inner = static_cast<uint32_t>(index) % rows.inner_size;
    return inner * rows.inner_stride + above % rows.middle_size * rows.middle_stride +
           above / rows.middle_size * rows.outer_stride;
  }

  const Rows& rows_;
  T* start_;
  int64_t width_;
};

}  // namespace fusekit
