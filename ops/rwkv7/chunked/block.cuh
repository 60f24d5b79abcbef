// A 16 x 16 matrix in a warp's registers, and the one product that the chunked kernels need: X * Y^T.
//
// A product's result has the layout of both its operands, so chains of products never leave the registers.
#pragma once

#include "common/arithmetic.h"
#include "common/ptx/math.cuh"
#include "common/ptx/matrix.cuh"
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

/// `sum += x * y^T`.
__device__ inline void add_product(Block& sum, const PackedBlock<Bf16>& x, const PackedBlock<Bf16>& y) {
  ptx::mma_m16n8k16(sum.halves[0], x.quadrants, {y.quadrants[0], y.quadrants[2]});
  ptx::mma_m16n8k16(sum.halves[1], x.quadrants, {y.quadrants[1], y.quadrants[3]});
}

/// The quadrants of a block that can be other than 0, a bit for each.
enum Shape : unsigned {
  kBottomLeft = 2,
  kTopRight = 4,
  kDiagonal = 9,
  kLower = kDiagonal | kBottomLeft,
  kUpper = kDiagonal | kTopRight,
  kFull = kLower | kUpper,
};

constexpr bool has_quadrant(Shape shape, int quadrant) { return (shape >> quadrant & 1) != 0; }

/// A block of TF32 elements, for the products whose terms cancel when tokens repeat.
template <Shape kShape>
struct Tf32Block {
  uint32_t elements[Block::kElements];

  __device__ Block widened() const {
    return make_block([&](int i) { return __uint_as_float(elements[i]); });
  }
};

template <Shape kShape = kFull>
__device__ inline Tf32Block<kShape> rounded(const Block& x) {
  Tf32Block<kShape> result;
#pragma unroll
  for (int i = 0; i < Block::kElements; ++i) {
    result.elements[i] = has_quadrant(kShape, i / 2) ? ptx::round_to_tf32(x[i]) : 0;
  }
  return result;
}

/// `rounded` at no cost, for elements that TF32 holds exactly.
template <Shape kShape = kFull>
__device__ inline Tf32Block<kShape> as_tf32(const Block& x) {
  Tf32Block<kShape> result;
#pragma unroll
  for (int i = 0; i < Block::kElements; ++i)
    result.elements[i] = has_quadrant(kShape, i / 2) ? __float_as_uint(x[i]) : 0;
  return result;
}

/// `sum += x * y^T`. The instruction takes a lane's two columns for terms c and c + 4, in both operands alike.
template <Shape kLeft, Shape kRight>
__device__ inline void add_product(Block& sum, const Tf32Block<kLeft>& x, const Tf32Block<kRight>& y) {
#pragma unroll
  for (int quadrant = 0; quadrant < 4; ++quadrant) {
    if (!has_quadrant(kRight, quadrant)) continue;
    const uint32_t* left = x.elements + quadrant / 2 * 4;
    const uint32_t* right = y.elements + quadrant * 2;
    ptx::mma_m16n8k8(sum.halves[quadrant % 2], {left[0], left[2], left[1], left[3]}, {right[0], right[1]});
  }
}

/// The same for two block diagonals. Their quadrants are stacked into one operand, which saves filling in zeros.
__device__ inline void add_product(Block& sum, const Tf32Block<kDiagonal>& x, const Tf32Block<kDiagonal>& y) {
  const uint32_t stacked[4] = {x.elements[0], x.elements[6], x.elements[1], x.elements[7]};
  float top[4] = {sum[0], sum[1], sum[6], sum[7]};
  float bottom[4] = {sum[0], sum[1], sum[6], sum[7]};
  ptx::mma_m16n8k8(top, stacked, {y.elements[0], y.elements[1]});
  ptx::mma_m16n8k8(bottom, stacked, {y.elements[6], y.elements[7]});
  sum[0] = top[0], sum[1] = top[1], sum[6] = bottom[2], sum[7] = bottom[3];
}

template <typename Left, typename Right>
__device__ inline Block product(const Left& x, const Right& y) {
  Block sum{};
  add_product(sum, x, y);
  return sum;
}

/// The identity times each quadrant's transpose.
template <Shape kShape>
__device__ inline auto transposed(const Tf32Block<kShape>& x) {
  static_assert(kShape == kLower || kShape == kDiagonal);
  const auto [ones] = as_tf32(identity());
  Tf32Block<kShape == kLower ? kUpper : kDiagonal> result{};
#pragma unroll
  for (int quadrant = 0; quadrant < 4; ++quadrant) {
    if (!has_quadrant(kShape, quadrant)) continue;
    float sum[4] = {};
    ptx::mma_m16n8k8(sum, {ones[0], ones[0], ones[1], ones[1]},
                     {x.elements[2 * quadrant], x.elements[2 * quadrant + 1]});
    const int mirrored = quadrant == 1 ? 2 : quadrant;
    result.elements[2 * mirrored] = __float_as_uint(sum[0]);
    result.elements[2 * mirrored + 1] = __float_as_uint(sum[1]);
  }
  return result;
}

/// The transpose of a block whose top right quadrant is 0.
__device__ inline PackedBlock<Bf16> transposed_lower(const PackedBlock<Bf16>& x) {
  const auto& [top_left, bottom_left, top_right, bottom_right] = x.quadrants;
  return {ptx::transpose_matrix(top_left), 0, ptx::transpose_matrix(bottom_left), ptx::transpose_matrix(bottom_right)};
}

/// Column t of the result is the sum of those columns s of `x` for which `counts(t, s)`, to nearly fp32's precision.
template <Shape kShape, typename Counts>
__device__ inline Block sum_columns(const Block& x, Counts counts) {
  constexpr uint32_t kTf32Bits = 0xffffe000;
  const auto ones = as_tf32<kShape>(ones_where(counts));
  const Block high = make_block([&](int i) { return __uint_as_float(__float_as_uint(x[i]) & kTf32Bits); });
  Block sums = product(as_tf32(x - high), ones);
  add_product(sums, as_tf32(high), ones);
  return sums;
}

}  // namespace fusekit::rwkv7::chunked
