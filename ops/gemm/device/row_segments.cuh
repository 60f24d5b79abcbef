// A thread's accumulators as parts of rows, for an epilogue that reduces along rows. A row's segment is its part in one
// tile, and the four lanes of a quad hold a segment between them.
#pragma once

#include "gemm/device/staging.cuh"

namespace fusekit::gemm {

/// `E` is an EpilogueTile. Rows and columns may lie past the output's end.
template <typename E>
class RowSegments {
 public:
  static constexpr int kRows = 2 * E::Config::kMmaM;
  static constexpr int kColumns = E::kN;

  __device__ RowSegments(typename E::Accumulators& acc, const Staging<E>& staging)
      : first_column(staging.corner.column),
        own_column(first_column + 2 * staging.fragment.lane.pair),
        first_row_(staging.corner.row + staging.fragment.lane.warp * 16 + staging.fragment.lane.group),
        acc_(acc) {}

  /// The output row of the thread's segment number `segment`.
  __device__ int row(int segment) const { return first_row_ + segment / 2 * kWgmmaM + segment % 2 * 8; }

  /// Calls `body(value, segment, place)` for each of the thread's values, whose column is `own_column + place`.
  template <typename Body>
  __device__ void for_each(Body body) const {
    constexpr int kMmaValues = kColumns / 2;
#pragma unroll
    for (int i = 0; i < acc_.size(); ++i) body(acc_[i], i / kMmaValues * 2 + i / 2 % 2, i % kMmaValues / 4 * 8 + i % 2);
  }

  /// Combines the `value` of each thread that holds a part of a segment. The whole warp calls.
  template <typename F>
  __device__ float reduce(float value, F f) const {
    value = f(value, __shfl_xor_sync(~0U, value, 1));
    return f(value, __shfl_xor_sync(~0U, value, 2));
  }

  /// True in one of a segment's threads.
  __device__ bool leads() const { return own_column == first_column; }

  const int first_column;
  const int own_column;  ///< the thread's first

 private:
  static_assert(!E::kSwapped && !E::Config::kRS);

  const int first_row_;
  typename E::Accumulators& acc_;
};

}  // namespace fusekit::gemm
