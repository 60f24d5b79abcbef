// The gradients of a chunk's r, a, k, b and w. A warp has a slab of key channels, and sums over all values.
#pragma once

#include "rwkv7/chunked/state.cuh"

namespace fusekit::rwkv7::chunked {

/// How far the backward unrolls its loops over slabs. The larger state leaves no registers for loading ahead.
constexpr int unrolled_slabs(int dim) { return dim > 64 ? 1 : dim / kBlock; }

/// Sums over a head's values: the gradients of the scaled keys through the states, and those of the pairs.
struct ValueSums {
  Keys keys{};
  Pairs pairs{};
  Block states{};  ///< its diagonal has, for each key, the state before the chunk times the gradient of that after
};

/// What a reads, and the gradient of that.
template <int kDim>
struct ReadTiles {
  Tile<Bf16, kDim> u, du;
};

template <int kDim, typename T, typename Gradient>
__device__ inline ValueSums sum_over_values(const StateTile<kDim>& state, const StateTile<kDim>& dstate,
                                            const Tile<T, kDim>& v, const Tile<Gradient, kDim>& dy,
                                            const ReadTiles<kDim>& reads) {
  ValueSums sums;
#pragma unroll unrolled_slabs(kDim)
  for (int slab = 0; slab < kDim / kBlock; ++slab) {
    const auto before = state.own_keys(slab), after = dstate.own_keys(slab);
    const auto for_r = as_bf16(dy.right(slab)), for_a = reads.du.right(slab);
    const auto for_k = as_bf16(v.right(slab)), for_b = reads.u.right(slab);
    add_product(sums.keys.r, before, for_r);
    add_product(sums.keys.a, before, for_a);
    add_product(sums.keys.k, after, for_k);
    add_product(sums.keys.b, after, for_b);
    add_product(sums.states, before, after);
    add_pairs(sums.pairs, as_bf16(dy.left(slab)), reads.du.left(slab), for_k, for_b);
  }
  return sums;
}

/// For a delicate chunk: what the remainders add to the pairs' gradients.
template <int kDim, typename T, typename Gradient>
__device__ inline void add_remainders(Pairs& dpairs, const Tile<T, kDim>& v, const Tile<Gradient, kDim>& dy,
                                      const ReadTiles<kDim>& reads, const Tile<Bf16, kDim>& du_remainders) {
#pragma unroll 1
  for (int slab = 0; slab < kDim / kBlock; ++slab) {
    const auto for_r = dy.left(slab);
    const auto for_k = v.right(slab);
    add_pairs(dpairs, remainder_of(for_r), du_remainders.left(slab), as_bf16(for_k), reads.u.right(slab));
    add_product(dpairs.ak, reads.du.left(slab), remainder_of(for_k));
    add_product(dpairs.rk, as_bf16(for_r), remainder_of(for_k));
  }
}

struct PackedKeys {
  PackedBlock<Bf16> r, a, k, b;

  template <int kDim>
  __device__ static PackedKeys slabs_of(const KeyTiles<kDim>& tiles) {
    return {tiles.r.packed_slab(), tiles.a.packed_slab(), tiles.k.packed_slab(), tiles.b.packed_slab()};
  }

  __device__ Keys widened() const { return {unpacked(r), unpacked(a), unpacked(k), unpacked(b)}; }
};

using PackedPairs = PairsOf<PackedBlock<Bf16>>;

__device__ inline PackedPairs packed(const Pairs& pairs) {
  return pairs.map([](const Block& block) { return packed(block); });
}

/// Adds the gradients of the scaled keys through their pairs.
__device__ inline void add_pair_terms(Keys& gradients, const PackedKeys& keys, const PackedPairs& dpairs) {
  const auto& [ab, ak, rb, rk] = dpairs;
  add_product(gradients.r, keys.b, rb);
  add_product(gradients.r, keys.k, rk);
  add_product(gradients.a, keys.b, ab);
  add_product(gradients.a, keys.k, ak);
  add_product(gradients.k, keys.a, transposed_lower(ak));
  add_product(gradients.k, keys.r, transposed_lower(rk));
  add_product(gradients.b, keys.a, transposed_lower(ab));
  add_product(gradients.b, keys.r, transposed_lower(rb));
}

struct KeyGradients {
  Keys keys;
  Block w;
};

__device__ inline Block diagonal_of(const Block& x) {
  return masked(x, [](unsigned row, unsigned column) { return row == column; });
}

/// dw_t is the sum of all paths from a write before t to a read from t on. Here it is taken as all paths that end from
/// t on, less those that start there too. Both come from the same rounded operands, and so cancel to fp32's precision.
template <int kDim>
__device__ inline KeyGradients key_gradients(const ValueSums& sums, const Operands<kDim>& operands, const Block& w,
                                             bool delicate) {
  const PackedKeys keys = PackedKeys::slabs_of(operands.keys);
  const Pairs dpairs = causal(sums.pairs);
  Keys gradients = sums.keys;
  RowSums to_last_state;
  to_last_state.add(diagonal_of(sums.states));
  to_last_state.add(written(keys.widened() * gradients));
  if (delicate) {
    const PackedKeys remainders = PackedKeys::slabs_of(operands.remainders);
    to_last_state.add(written(remainders.widened() * gradients));
    add_pair_terms(gradients, remainders, packed(dpairs));
    add_pair_terms(gradients, keys, dpairs.map([](const Block& block) { return packed(remainder_of(block)); }));
  }
  add_pair_terms(gradients, keys, packed(dpairs));

  Block read_by_a{}, balance{};
  const auto add_balance = [&](const KeyTiles<kDim>& tiles) {
    const Keys terms = PackedKeys::slabs_of(tiles).widened() * gradients;
    read_by_a = read_by_a + terms.a;
    balance = balance + (terms.r + terms.a - written(terms));
  };
  if (delicate) add_balance(operands.remainders);
  add_balance(operands.keys);
  const Block from_here_on = sum_columns<kUpper>(balance, [](unsigned t, unsigned s) { return s >= t; });
  return {gradients * scales_from_start(w), to_last_state.totals() + (from_here_on - read_by_a)};
}

/// The same for a steep chunk, where no terms cancel.
template <int kDim, typename Chunk>
__device__ inline KeyGradients key_gradients_by_levels(const ValueSums& sums, const Operands<kDim>& operands,
                                                       const Chunk& chunk) {
  const PackedPairs dpairs = packed(causal(sums.pairs));
  RowSums state_to_state;
  state_to_state.add(diagonal_of(sums.states));
  const Level whole{kChunk};
  KeyGradients total;
  total.w = state_to_state.totals() * repeated_column(operands.decay + warp() * kBlock) +
            whole.decay_gradient(PackedKeys::slabs_of(operands.keys).widened() * sums.keys);
  total.keys = sums.keys * whole.scales(chunk.w());
#pragma unroll 1
  for (Level level{kChunk / 2};; level.span /= 2) {
    const Scales scales = level.scales(chunk.w());
    const auto [r, a, k, b] = chunk.keys() * scales;
    const PackedKeys keys{packed(r), packed(a), packed(k), packed(b)};
    Keys gradients{};
    add_pair_terms(gradients, keys, dpairs.of_level(level));
    total.w = total.w + level.decay_gradient(keys.widened() * gradients);
    total.keys = total.keys + gradients * scales;
    if (level.span == 0) return total;
  }
}

}  // namespace fusekit::rwkv7::chunked
