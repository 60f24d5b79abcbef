// Reading and writing one row of a `Rows`, a vector at a time.
#pragma once

#include "common/ptx/prefetch.cuh"
#include "common/rows.h"
#include "common/runs.cuh"

namespace fusekit {

/// The offset of row `index`, in elements.
__device__ inline int64_t row_offset(const Rows& rows, int64_t index) {
  if (rows.inner_size == 0) return index * rows.inner_stride;
  // Several outer dimensions are used only below 2^32 rows, where division is cheap.
  const uint32_t above = static_cast<uint32_t>(index) / rows.inner_size;
  const uint32_t inner = static_cast<uint32_t>(index) % rows.inner_size;
  return inner * rows.inner_stride + above % rows.middle_size * rows.middle_stride +
         above / rows.middle_size * rows.outer_stride;
}

/// With `kVectorized` the launcher vouches for the layout, and the routes for other layouts are compiled out.
template <typename T, bool kVectorized, size_t N = kVectorLength<T>, typename Index = int64_t>
class Row {
 public:
  /// What `load` returns. Either type can be unpacked, or assigned to a Packed.
  using Loaded = std::conditional_t<kVectorized, Packed<T, N>, LoadedRun<T, N>>;

  /// A `width` of 0 makes a row that does not exist.
  __device__ Row(const Rows& rows, int64_t index, Index width)
      : Row(rows, static_cast<T*>(rows.data) + row_offset(rows, index), width, Located{}) {}

  /// A row of `rows` that are known to have one stride.
  __device__ static Row evenly_spaced(const Rows& rows, int64_t index, Index width) {
    return {rows, static_cast<T*>(rows.data) + index * rows.inner_stride, width, Located{}};
  }

  /// Elements past the row's end read as zero, and so does all of a null operand.
  template <ptx::Caching kCaching = ptx::Caching::Keep>
  __device__ Loaded load(Index column) const {
    if constexpr (!kVectorized) {
      if (!rows_.vectorized) {
        if (rows_.column_stride != 1) return {gather(column)};
        return load_run<N>(start_ + column, column < width_ ? min(width_ - column, Index{N}) : 0);
      }
    }
    return {load_packed_if<N, kCaching>(column < width_, start_ + column)};
  }

  /// Elements past the row's end are dropped, and so is all that goes to a null operand.
  __device__ void store(Index column, const Floats<N>& values) const {
    if (column >= width_) return;
    if (kVectorized || rows_.vectorized) return store_packed(start_ + column, pack<T>(values));
    const bool whole_run = rows_.column_stride == 1 && width_ - column >= Index{N};
    whole_run ? store_run(start_ + column, pack<T>(values)) : scatter(column, values);
  }

  __device__ void prefetch(Index column) const {
    if (kVectorized && column < width_) ptx::prefetch_l2(start_ + column);
  }

 private:
  struct Located {};
  __device__ Row(const Rows& rows, T* start, Index width, Located)
      : rows_(rows), start_(start), width_(rows.data != nullptr ? width : 0) {}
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

  const Rows& rows_;
  T* start_;
  Index width_;
};

}  // namespace fusekit
