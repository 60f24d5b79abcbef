// A 16 x 16 matrix in a warp's registers, laid out as the tensor cores take and give it.
#pragma once

#include "common/arithmetic.h"
#include "common/vector.cuh"

namespace fusekit::rwkv7::chunked {

using Bf16 = __nv_bfloat16;

inline constexpr int kBlock = 16;
inline constexpr unsigned kWholeWarp = ~0U;

__device__ inline unsigned lane() { return threadIdx.x % kWarpSize; }
__device__ inline unsigned warp() { return threadIdx.x / kWarpSize; }

/// A lane has two adjacent elements of each 8 x 8 quadrant: top left, bottom left, top right, bottom right.
struct Block {
  static constexpr int kElements = 8;
  float halves[2][4];

  __device__ float& operator[](int i) { return halves[i / 4][i % 4]; }
  __device__ float operator[](int i) const { return halves[i / 4][i % 4]; }

  /// Which of the lane's two rows holds element `i`.
  static constexpr int own_row(int i) { return i / 2 % 2; }
  __device__ static unsigned row(int i) { return lane() / 4 | 8 * own_row(i); }
  __device__ static unsigned column(int i) { return lane() % 4 * 2 | i % 2 | i / 4 * 8; }
};

/// The block whose element `i` is `element(i)`.
template <typename Element>
__device__ inline Block make_block(Element element) {
  Block block;
#pragma unroll
  for (int i = 0; i < Block::kElements; ++i) block[i] = element(i);
  return block;
}

__device__ inline Block operator+(const Block& x, const Block& y) {
  return make_block([&](int i) { return x[i] + y[i]; });
}

__device__ inline Block operator-(const Block& x, const Block& y) {
  return make_block([&](int i) { return x[i] - y[i]; });
}

/// Element by element.
__device__ inline Block operator*(const Block& x, const Block& y) {
  return make_block([&](int i) { return x[i] * y[i]; });
}

/// `x` where `wanted(row, column)`, and 0 elsewhere.
template <typename Wanted>
__device__ inline Block masked(const Block& x, Wanted wanted) {
  return make_block([&](int i) { return wanted(Block::row(i), Block::column(i)) ? x[i] : 0.0f; });
}

/// 1 where `wanted(row, column)`, and 0 elsewhere.
template <typename Wanted>
__device__ inline Block ones_where(Wanted wanted) {
  return make_block([&](int i) { return wanted(Block::row(i), Block::column(i)) ? 1.0f : 0.0f; });
}

__device__ inline Block identity() {
  return ones_where([](unsigned row, unsigned column) { return row == column; });
}

/// The block whose every row is `row`, which is aligned to 8 bytes.
__device__ inline Block repeated_row(const float* row) {
  return make_block([&](int i) {
    const float2 pair = *reinterpret_cast<const float2*>(row + Block::column(i & 4));
    return i % 2 == 0 ? pair.x : pair.y;
  });
}

/// The block whose every column is `column`.
__device__ inline Block repeated_column(const float* column) {
  return make_block([&](int i) { return column[Block::row(i)]; });
}

/// The sum of `x` over the four lanes that share rows.
__device__ inline float sum_along_row(float x) {
  x += __shfl_xor_sync(kWholeWarp, x, 1);
  return x + __shfl_xor_sync(kWholeWarp, x, 2);
}

/// A lane's shares of the sums of its two rows.
struct RowSums {
  float shares[2] = {};

  __device__ void add(const Block& x) {
#pragma unroll
    for (int i = 0; i < Block::kElements; ++i) shares[Block::own_row(i)] += x[i];
  }

  /// The block whose every column has the sums.
  __device__ Block totals() const {
    const float sums[2] = {sum_along_row(shares[0]), sum_along_row(shares[1])};
    return make_block([&](int i) { return sums[Block::own_row(i)]; });
  }
};

/// A block of 16-bit elements, a register to a quadrant.
template <typename T>
struct PackedBlock {
  uint32_t quadrants[4];
};

template <typename T = Bf16>
__device__ inline PackedBlock<T> packed(const Block& x) {
  return {pack_pair<T>(x[0], x[1]), pack_pair<T>(x[2], x[3]), pack_pair<T>(x[4], x[5]), pack_pair<T>(x[6], x[7])};
}

template <typename T>
__device__ inline Block unpacked(const PackedBlock<T>& x) {
  return make_block([&](int i) {
    const float2 pair = unpack_pair<T>(x.quadrants[i / 2]);
    return i % 2 == 0 ? pair.x : pair.y;
  });
}

template <typename Wanted>
__device__ inline PackedBlock<Bf16> masked(PackedBlock<Bf16> x, Wanted wanted) {
#pragma unroll
  for (int i = 0; i < Block::kElements; ++i) {
    if (!wanted(Block::row(i), Block::column(i))) x.quadrants[i / 2] &= i % 2 == 0 ? 0xffff0000 : 0xffff;
  }
  return x;
}

/// What rounding to bf16 loses of `x`.
__device__ inline Block remainder_of(const Block& x) { return x - unpacked(packed(x)); }

/// Products take bf16 for fp16 inputs too, as fp16 lacks the range for states and for keys divided by their decay.
template <typename T>
__device__ inline PackedBlock<Bf16> as_bf16(const PackedBlock<T>& x) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return x;
  } else {
    return packed(unpacked(x));
  }
}

template <typename T>
__device__ inline PackedBlock<Bf16> remainder_of(const PackedBlock<T>& x) {
  return std::is_same_v<T, Bf16> ? PackedBlock<Bf16>{} : packed(remainder_of(unpacked(x)));
}

}  // namespace fusekit::rwkv7::chunked
