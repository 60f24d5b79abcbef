// The one tensor-core product that the chunked kernels need, X * Y^T, in bf16 and in TF32.
//
// A product's result has the layout of both its operands, so chains of products never leave the registers.
#pragma once

#include "common/ptx/math.cuh"
#include "common/ptx/matrix.cuh"
#include "rwkv7/chunked/block.cuh"

namespace fusekit::rwkv7::chunked {

/// `sum += x * y^T`.
__device__ inline void add_product(Block& sum, const PackedBlock<Bf16>& x, const PackedBlock<Bf16>& y) {
  ptx::mma_m16n8k16(sum.halves[0], x.quadrants, {y.quadrants[0], y.quadrants[2]});
  ptx::mma_m16n8k16(sum.halves[1], x.quadrants, {y.quadrants[1], y.quadrants[3]});
}

/// An fp32 block as a sum of bf16 blocks, the largest first.
struct ThreeParts {
  PackedBlock<Bf16> first, second, third;
};

__device__ inline ThreeParts three_parts(const Block& x) {
  return {packed(x), packed(remainder_of(x)), packed(remainder_of(remainder_of(x)))};
}

/// The tensor cores truncate their sums, so the small terms come first.
__device__ inline void add_product(Block& sum, const ThreeParts& x, const ThreeParts& y) {
  add_product(sum, x.first, y.third);
  add_product(sum, x.second, y.second);
  add_product(sum, x.third, y.first);
  add_product(sum, x.first, y.second);
  add_product(sum, x.second, y.first);
  add_product(sum, x.first, y.first);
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
  for (int i = 0; i < Block::kElements; ++i) {
    result.elements[i] = has_quadrant(kShape, i / 2) ? __float_as_uint(x[i]) : 0;
  }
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

/// A block that products take as two TF32 parts, for nearly fp32's precision.
template <Shape kShape>
struct PreciseBlock {
  Block value;

  __device__ Tf32Block<kShape> high() const { return rounded<kShape>(value); }
  __device__ Tf32Block<kShape> low() const { return rounded<kShape>(value - high().widened()); }
};

template <Shape kLeft, Shape kRight>
__device__ inline void add_product(Block& sum, const Tf32Block<kLeft>& x, const PreciseBlock<kRight>& y) {
  add_product(sum, x, y.low());
  add_product(sum, x, y.high());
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
