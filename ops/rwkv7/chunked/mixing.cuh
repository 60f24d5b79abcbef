// A chunk's pairs as the recurrence applies them, and the triangular system that gives U, what each token's a reads:
//
//   U = A S + ak V + ab U
#pragma once

#include "rwkv7/chunked/pairs.cuh"

namespace fusekit::rwkv7::chunked {

/// (I - ab)^-1, by substitution in blocks: each step joins the inverses of neighbouring diagonal blocks. Every
/// intermediate value is a part of the result. The powers of ab, in contrast, reach thousands when tokens repeat.
__device__ inline Tf32Block<kLower> invert(const Block& ab) {
  auto inverse = rounded<kDiagonal>(masked(ab, Level{1}) + identity());
  auto mirrored = transposed(inverse);
#pragma unroll
  for (unsigned span = 2; span <= 4; span *= 2) {
    const auto link = rounded<kDiagonal>(product(mirrored, rounded<kDiagonal>(masked(ab, Level{span}))));
    Block joined = inverse.widened(), joined_mirrored = mirrored.widened();
    add_product(joined, inverse, link);
    add_product(joined_mirrored, link, inverse);
    inverse = rounded<kDiagonal>(joined);
    mirrored = rounded<kDiagonal>(joined_mirrored);
  }
  const auto link = rounded<kTopRight>(product(mirrored, rounded<kBottomLeft>(ab)));
  const Block corner = rounded<kBottomLeft>(product(inverse, link)).widened(), diagonal = inverse.widened();
  return as_tf32<kLower>(make_block([&](int i) { return has_quadrant(kDiagonal, i / 2) ? diagonal[i] : corner[i]; }));
}

/// The pairs with the inverse in place of ab. A lower mixing runs forward in time, and an upper one back.
template <Shape kShape>
struct Mixing {
  Tf32Block<kShape> inverse, ak, rb, rk;
};

__device__ inline Mixing<kLower> mixing_of(const Pairs& all) {
  const Pairs pairs = causal(all);
  return {invert(pairs.ab), rounded<kLower>(pairs.ak), rounded<kLower>(pairs.rb), rounded<kLower>(pairs.rk)};
}

/// The mixing of the state's gradient, which runs back in time with the readers and writers exchanged.
__device__ inline Mixing<kUpper> reversed(const Mixing<kLower>& mixing) {
  return {transposed(mixing.inverse), transposed(mixing.rb), transposed(mixing.ak), transposed(mixing.rk)};
}

/// In place of a block of values that are all 0.
struct NoValues {};

__device__ inline NoValues remainder_of(NoValues) { return {}; }

/// `sum += values * y^T`.
template <typename T, typename Right>
__device__ inline void add_values(Block& sum, const PackedBlock<T>& values, const Right& y) {
  if constexpr (std::is_same_v<Right, PackedBlock<Bf16>>) {
    add_product(sum, as_bf16(values), y);
  } else {
    add_product(sum, as_tf32(unpacked(values)), y);
  }
}

template <typename Right>
__device__ inline void add_values(Block&, NoValues, const Right&) {}

/// U from A S, which is what a reads of the state before the chunk.
template <Shape kShape, typename Values>
__device__ inline Block solve(const Mixing<kShape>& mixing, Block known, const Values& values) {
  add_values(known, values, mixing.ak);
  return product(rounded(known), mixing.inverse);
}

/// The same for a delicate chunk. One step of iterative refinement takes out the roundings to TF32. No registers are
/// free to keep the unrounded pairs, so they are multiplied again.
template <Shape kShape, int kDim, typename Values>
__device__ inline Block solve_precisely(const Operands<kDim>& operands, const Tf32Block<kShape>& inverse, Block known,
                                        const Values& values) {
  constexpr bool kForward = kShape == kLower;
  const Roles<kDim> first = roles<kForward>(operands.keys), second = roles<kForward>(operands.remainders);
  Block ab{}, ak{};
#pragma unroll 1
  for (int slab = 0; slab < kDim / kBlock; ++slab) {
    const auto add_terms = [&](const Roles<kDim>& readers, const Roles<kDim>& writers) {
      const PackedBlock<Bf16> a = readers.a.left(slab);
      add_product(ab, a, writers.b.right(slab));
      add_product(ak, a, writers.k.right(slab));
    };
    add_terms(second, first);
    add_terms(first, second);
    add_terms(first, first);
  }
  // On the way back ak stands for rb, and r reads what its own token wrote.
  ab = masked(ab, [](unsigned t, unsigned s) { return kForward ? s < t : s > t; });
  ak = masked(ak, [](unsigned t, unsigned s) { return kForward ? s < t : s >= t; });

  add_values(known, values, PreciseBlock<kShape>{ak});
  const auto guess = rounded(product(rounded(known), inverse));
  add_product(known, guess, PreciseBlock<kShape>{ab});
  return guess.widened() + product(rounded(known - guess.widened()), inverse);
}

}  // namespace fusekit::rwkv7::chunked
