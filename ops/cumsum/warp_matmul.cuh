// The matmul algorithm: a warp multiplies its 16 rows by a triangle of ones on the tensor cores.
//
// The warp computes the transposed product, (columns x rows) * triangle, in which the result lands in the same lanes as
// the input: lane 4g + t holds rows 4t to 4t + 3 of vector g. A segment head clears entries of the triangle.
#pragma once

#include "common/ptx/math.cuh"
#include "cumsum/warp_scan.cuh"

namespace fusekit::scan {

/// Four rows of two columns: a lane's part of one product.
using Fragment = Patch<4, 2>;

class Triangle {
 public:
  /// `head_flags` are those of the lane's own four rows.
  __device__ explicit Triangle(unsigned head_flags) {
    const int first_row = 4 * (lane_index() % 4);
    const int group = lane_index() / 4;
    const unsigned all_heads = __reduce_or_sync(kAllLanes, head_flags << first_row) | 1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // The lane supplies the weights of its own rows in the sum of one row.
      const unsigned up_to_row = (2U << (4 * (group / 2) + 2 * half + group % 2)) - 1;
      const int start = highest_bit(all_heads & up_to_row);
      const unsigned terms = up_to_row >> start << start >> first_row;
      weights_[half][0] = pair_of_weights(terms);
      weights_[half][1] = pair_of_weights(terms >> 2);
    }
  }

  /// Running sums of finite values, each of which is exactly the sum of `kParts` bf16 numbers.
  template <int kParts>
  __device__ Fragment multiply(Fragment values) const {
    uint32_t parts[kParts][4];
#pragma unroll
    for (auto& part : parts) {
#pragma unroll
      for (int i = 0; i < 4; ++i) part[i] = take_leading_bits(values[i / 2 * 2][i % 2], values[i / 2 * 2 + 1][i % 2]);
    }
    float sums[2][4] = {};
#pragma unroll
    for (int part = kParts - 1; part >= 0; --part) {  // the smallest first
      ptx::mma_m16n8k16(sums[0], parts[part], weights_[0]);
      ptx::mma_m16n8k16(sums[1], parts[part], weights_[1]);
    }
#pragma unroll
    for (int row = 0; row < 4; ++row) values[row] = {sums[row / 2][row % 2], sums[row / 2][2 + row % 2]};
    return values;
  }

  /// A zero of the triangle times an infinity would put a NaN into sums that the infinity is no part of. So non-finite
  /// values are taken out, and a second product counts those values. All other sums keep the bits that `multiply`
  /// gives.
  template <int kParts>
  __device__ Fragment multiply_non_finite(Fragment values) const {
    constexpr int kPlus = 1;
    constexpr int kMinus = 32;  // more than 16 rows of kPlus
    Fragment counts;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      float& value = values[i / 2][i % 2];
      counts[i / 2][i % 2] = (value < INFINITY ? 0.0f : kPlus) + (value > -INFINITY ? 0.0f : kMinus);  // NaN has both
      if (!isfinite(value)) value = 0.0f;
    }
    counts = multiply<1>(counts);
    values = multiply<kParts>(values);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int count = static_cast<int>(counts[i / 2][i % 2]);
      if (count % kMinus != 0) values[i / 2][i % 2] += INFINITY;
      if (count >= kMinus) values[i / 2][i % 2] -= INFINITY;
    }
    return values;
  }

 private:
  __device__ static uint32_t pair_of_weights(unsigned bits) {
    constexpr uint32_t kOne = 0x3f80;
    return (bits & 1) * kOne + (bits & 2) * (kOne << 15);
  }

  /// Packs two values cut to bf16, and leaves in `low` and `high` what was cut off.
  __device__ static uint32_t take_leading_bits(float& low, float& high) {
    const uint32_t pair = __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
    low -= __uint_as_float(__float_as_uint(low) & 0xffff0000U);
    high -= __uint_as_float(__float_as_uint(high) & 0xffff0000U);
    return pair;
  }

  uint32_t weights_[2][2];  ///< for the sums of each lane's first two rows, and of its last two
};

/// Turns each value, which came from a `T`, into its running sum within the warp.
template <typename T, typename Values>
__device__ inline void scan_by_matmul(Values& values, unsigned head_flags) {
  // bf16 has 8 significant bits, fp16 has 11 and fp32 has 24.
  constexpr int kParts = std::is_same_v<T, __nv_bfloat16> ? 1 : std::is_same_v<T, __half> ? 2 : 3;
  constexpr int kColumns = kVectorLength<T>;
  const Triangle triangle(head_flags);
  const auto for_each_fragment = [&](auto multiply) {
#pragma unroll
    for (int column = 0; column < kColumns; column += 2) {
      Fragment fragment;
#pragma unroll
      for (int i = 0; i < 8; ++i) fragment[i / 2][i % 2] = values[i / 2][column + i % 2];
      fragment = multiply(fragment);
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i / 2][column + i % 2] = fragment[i / 2][i % 2];
    }
  };

  float zeros[4] = {};  // NaN if a row has a non-finite value
#pragma unroll
  for (int i = 0; i < 4 * kColumns; ++i) zeros[i % 4] = fmaf(values[i % 4][i / 4], 0.0f, zeros[i % 4]);
  if (__any_sync(kAllLanes, isnan((zeros[0] + zeros[1]) + (zeros[2] + zeros[3])))) {
    for_each_fragment([&](const Fragment& fragment) { return triangle.multiply_non_finite<kParts>(fragment); });
  } else {
    for_each_fragment([&](const Fragment& fragment) { return triangle.multiply<kParts>(fragment); });
  }
}

}  // namespace fusekit::scan
