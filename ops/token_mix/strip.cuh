// A thread's share of a token_mix `Plan`.
#pragma once

#include <algorithm>

#include "common/launch.cuh"
#include "common/rows.cuh"
#include "token_mix/kernels.h"

namespace fusekit::shift {

inline LaunchShape launch_shape(const Plan& plan) {
  return {static_cast<unsigned>(plan.column_tiles) * plan.row_splits, dim3(plan.threads_per_row, plan.strips_per_cta)};
}

/// Whether an operand suits a Strip with `kSimple`, whose addresses then take neither a branch nor a division.
inline bool is_simple(const Rows& rows) { return rows.vectorized && rows.inner_size == 0; }

inline bool is_simple(const RowsOfMixes& operands) {
  return std::all_of(operands.begin(), operands.end(), [](const Rows& rows) { return is_simple(rows); });
}

inline bool is_simple(const KernelInputs& in) {
  return is_simple(in.x) && is_simple(in.previous) && is_simple(in.mixes);
}

template <typename T, bool kSimple>
class Strip {
 public:
  static constexpr int kLength = kVectorLength<T>;
  using Loaded = typename Row<T, kSimple>::Loaded;

  __device__ Strip(const KernelInputs& in, const Plan& plan)
      : row_split(blockIdx.x / plan.column_tiles),
        column((int64_t{blockIdx.x % plan.column_tiles} * plan.threads_per_row + threadIdx.x) * kLength),
        begin((int64_t{row_split} * plan.strips_per_cta + threadIdx.y) * plan.strip_rows),
        end(column < in.width ? min(begin + plan.strip_rows, in.sequences.rows) : 0),
        in_(in) {}

  /// Zeros unless `wanted`.
  __device__ Loaded load(const Rows& operand, int64_t row, bool wanted) const {
    return at(operand, row, wanted).load(column);
  }

  /// The token before `row`, which lies in `stretch`.
  __device__ Loaded load_shifted(const Stretch& stretch, int64_t row, bool wanted) const {
    const bool first = row == stretch.rows.begin;
    return at(first ? in_.previous : in_.x, first ? stretch.sequence : row - 1, wanted).load(column);
  }

  /// Whether a mix is fp32 beside a 16-bit x.
  [[nodiscard]] __device__ bool is_wide(int index) const {
    return sizeof(T) == 2 && (in_.fp32_mixes >> index & 1) != 0;
  }

  __device__ Floats<kLength> load_mix(int index) const {
    return is_wide(index) ? load_wide_mix(index) : unpack(load(in_.mixes[index], 0, true));
  }

  __device__ Floats<kLength> load_wide_mix(int index) const {
    constexpr int kHalf = kVectorLength<float>;
    const auto row = Row<float, kSimple>::evenly_spaced(in_.mixes[index], 0, in_.width);
    const auto low = row.load(column);
    const auto high = row.load(column + kHalf);
    Floats<kLength> values;
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = unpack(i < kHalf ? low : high)[i % kHalf];
    return values;
  }

  __device__ void store(const Rows& operand, int64_t row, bool wanted, const Floats<kLength>& values) const {
    at(operand, row, wanted).store(column, values);
  }

  /// For a contiguous output of the forward, in a strip that has rows. The outputs outweigh L2, so they leave it first.
  __device__ void store_output(const Rows& output, int64_t row, bool wanted, const Floats<kLength>& values) const {
    if constexpr (kSimple) {
      const Packed<T> packed = pack<T>(values);
      const uint32_t* const words = packed.words;
      T* const target = static_cast<T*>(output.data) + (row * in_.width + column);
      if (wanted) __stcs(reinterpret_cast<uint4*>(target), uint4{words[0], words[1], words[2], words[3]});
    } else {
      store(output, row, wanted, values);
    }
  }

  __device__ void prefetch(const Rows& operand, int64_t row) const {
    at(operand, row, 0 <= row && row < in_.sequences.rows).prefetch(column);
  }

  const int row_split;
  const int64_t column;
  const int64_t begin, end;  ///< of the rows; a strip outside the matrix has `end <= begin`

 private:
  __device__ Row<T, kSimple> at(const Rows& operand, int64_t row, bool exists) const {
    const int64_t width = exists ? in_.width : 0;
    return kSimple ? Row<T, kSimple>::evenly_spaced(operand, row, width) : Row<T, kSimple>(operand, row, width);
  }

  const KernelInputs& in_;
};

}  // namespace fusekit::shift
