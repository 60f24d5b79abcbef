// How much each token of a chunk reads of what each earlier token wrote.
//
// Every warp works out all of these small matrices for itself. That costs fewer accesses to shared memory than passing
// them around, and no barrier.
#pragma once

#include "rwkv7/chunked/operands.cuh"

namespace fusekit::rwkv7::chunked {

/// Readers by writers, or the gradients of those.
template <typename AnyBlock>
struct PairsOf {
  AnyBlock ab, ak, rb, rk;

  template <typename Function>
  __device__ auto map(Function function) const {
    return PairsOf<decltype(function(ab))>{function(ab), function(ak), function(rb), function(rk)};
  }

  __device__ PairsOf of_level(Level level) const {
    return map([&](const AnyBlock& pairs) { return masked(pairs, level); });
  }
};

using Pairs = PairsOf<Block>;

/// r reads after its own token's write, and a before.
__device__ inline Pairs causal(const Pairs& pairs) {
  const auto earlier = [](unsigned t, unsigned s) { return s < t; };
  const auto not_later = [](unsigned t, unsigned s) { return s <= t; };
  return {masked(pairs.ab, earlier), masked(pairs.ak, earlier), masked(pairs.rb, not_later),
          masked(pairs.rk, not_later)};
}

__device__ inline void add_pairs(Pairs& pairs, const PackedBlock<Bf16>& r, const PackedBlock<Bf16>& a,
                                 const PackedBlock<Bf16>& k, const PackedBlock<Bf16>& b) {
  add_product(pairs.ab, a, b);
  add_product(pairs.ak, a, k);
  add_product(pairs.rb, r, b);
  add_product(pairs.rk, r, k);
}

template <int kDim>
__device__ inline void add_pairs(Pairs& pairs, const KeyTiles<kDim>& readers, const KeyTiles<kDim>& writers, int slab) {
  add_pairs(pairs, readers.r.left(slab), readers.a.left(slab), writers.k.right(slab), writers.b.right(slab));
}

template <int kDim>
__device__ inline Pairs multiply_pairs(const Operands<kDim>& operands) {
  Pairs pairs{};
#pragma unroll
  for (int slab = 0; slab < kDim / kBlock; ++slab) add_pairs(pairs, operands.keys, operands.keys, slab);
  return pairs;
}

/// Whether the later half of a chunk erases much of what the earlier half wrote. Unrelated unit keys give a sum near 1
/// or less, and equal keys up to 64.
__device__ inline bool tokens_repeat(const Block& ab) {
  constexpr float kLimit = 2;
  constexpr float kUnit = 1024;
  const float squares = fminf(ab[2] * ab[2] + ab[3] * ab[3], kLimit);
  return __reduce_add_sync(kWholeWarp, static_cast<int>(squares * kUnit)) >= static_cast<int>(kLimit * kUnit);
}

/// The pairs with each scaled key as its bf16 part plus the remainder. Stores the remainders, and has a barrier
/// after that.
template <int kDim>
__device__ inline Pairs multiply_pairs_precisely(Operands<kDim>& operands, const Keys& scaled) {
  operands.remainders.set_slabs(
      {remainder_of(scaled.r), remainder_of(scaled.a), remainder_of(scaled.k), remainder_of(scaled.b)});
  __syncthreads();
  Pairs pairs{};
#pragma unroll 1
  for (int slab = 0; slab < kDim / kBlock; ++slab) {
    add_pairs(pairs, operands.remainders, operands.keys, slab);
    add_pairs(pairs, operands.keys, operands.remainders, slab);
    add_pairs(pairs, operands.keys, operands.keys, slab);
  }
  return pairs;
}

/// The pairs of a steep chunk. Leaves the last level in `operands`. They are precise, as y then has few terms.
template <int kDim, typename Chunk>
__device__ inline Pairs multiply_pairs_by_levels(Operands<kDim>& operands, const Chunk& chunk) {
  Pairs pairs{};
#pragma unroll 1
  for (Level level{0};; level.span = max(2 * level.span, 1U)) {
    const Scales scales = level.scales(chunk.w());
    const Keys keys = chunk.keys();
    operands.set_slabs(keys, scales);
    if (level.span == kChunk) break;
    const Pairs part = multiply_pairs_precisely(operands, keys * scales).of_level(level);
    pairs = {pairs.ab + part.ab, pairs.ak + part.ak, pairs.rb + part.rb, pairs.rk + part.rk};
    __syncthreads();
  }
  __syncthreads();
  return pairs;
}

/// All but a plain chunk take extra work. All warps of a CTA agree on the kind.
enum class Kind {
  Plain,
  Steep,  ///< see operands.cuh
  /// The chunk's results are small differences of large terms, so the products take each operand as its bf16 part plus
  /// the remainder. Where a key repeats, the state grows without bound in all the directions which that key does not
  /// read. So the products that read the state take a third part too, and have fp32's precision.
  Delicate,
};

struct Prepared {
  Pairs pairs;
  Kind kind;
};

/// Scales a chunk's keys into `operands`, and after a barrier multiplies them.
template <Direction kDirection, int kDim, typename Chunk>
__device__ inline Prepared prepare(Operands<kDim>& operands, const Chunk& chunk) {
  const Block w = chunk.w();
  const Block sums = running_sums(w);
  Prepared result{{}, Kind::Plain};
  operands.set_slabs(chunk.keys(), scales_from_start(w, sums));
  if (__syncthreads_or(is_steep(sums, chunk.tokens))) {
    result.kind = Kind::Steep;
    result.pairs = multiply_pairs_by_levels(operands, chunk);
  } else {
    result.pairs = multiply_pairs(operands);
    if (chunk.is_delicate() || tokens_repeat(result.pairs.ab)) {
      result.kind = Kind::Delicate;
      const Scales scales = scales_from_start(chunk.w());
      const Keys scaled = chunk.keys() * scales;
      operands.third_parts.template set_slabs<kDirection>(scaled);
      result.pairs = multiply_pairs_precisely(operands, scaled);
    }
  }
  result.pairs.rk = chunk.with_own_pairs(result.pairs.rk);
  return result;
}

}  // namespace fusekit::rwkv7::chunked
