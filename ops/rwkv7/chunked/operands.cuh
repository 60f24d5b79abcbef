// The decays within a chunk, and the keys scaled by those decays.
//
// What token s writes reaches token t decayed by P_t / P_s, where P is the running product of exp(w). So the readers r
// and a are multiplied by P, the writers k and b are divided by P, and one product gives all pairs of tokens.
//
// In a steep chunk 1 / P would overflow. There the pairs are taken by levels: level `span` has the pairs that lie in
// the two halves of a run of 2 * span tokens, and measures both decays from the middle of that run, so that no factor
// exceeds 1. Level 0 has each token with itself, and level 16 has the states before and after the chunk.
#pragma once

#include "rwkv7/chunked/tile.cuh"

namespace fusekit::rwkv7::chunked {

/// A slab of each vector that has a key's channels, or of their gradients.
struct Keys {
  Block r, a, k, b;
};

/// The factors of r, of a, which reads before its token's decay, and of both writers.
struct Scales {
  Block r, a, writers;
};

__device__ inline Keys operator*(const Keys& keys, const Scales& scales) {
  return {keys.r * scales.r, keys.a * scales.a, keys.k * scales.writers, keys.b * scales.writers};
}

__device__ inline Keys operator*(const Keys& x, const Keys& y) { return {x.r * y.r, x.a * y.a, x.k * y.k, x.b * y.b}; }

/// The writers' part of a sum over all four vectors.
__device__ inline Block written(const Keys& terms) { return terms.k + terms.b; }

__device__ inline Keys operator+(const Keys& x, const Keys& y) { return {x.r + y.r, x.a + y.a, x.k + y.k, x.b + y.b}; }

/// Here and below, `w` is a logarithm to the base 2.
__device__ inline Block decays_of(const Block& w) {
  return make_block([&](int i) { return ptx::exp2_approximate(w[i]); });
}

__device__ inline Block running_sums(const Block& w) {
  return sum_columns<kLower>(w, [](unsigned t, unsigned s) { return s <= t; });
}

/// Whether this lane's part of a chunk of `tokens` tokens is steep. The first limit leaves half of fp32's range to the
/// values. The second keeps dw, which shrinks with the decay, above the rounding of the sums that it is taken from.
__device__ inline bool is_steep(const Block& sums, int tokens) {
  const float limit = fmaxf(-64.0f, -12.0f * static_cast<float>(tokens));
  return !(sums[5] >= limit && sums[7] >= limit);
}

/// The scales of a chunk that is not steep.
__device__ inline Scales scales_from_start(const Block& w, const Block& sums) {
  const Block r = decays_of(sums);
  return {r, make_block([&](int i) { return i % 2 == 1 ? r[i - 1] : ptx::exp2_approximate(sums[i] - w[i]); }),
          make_block([&](int i) { return ptx::exp2_approximate(-sums[i]); })};
}

__device__ inline Scales scales_from_start(const Block& w) { return scales_from_start(w, running_sums(w)); }

/// A level of a steep chunk. As a predicate, it picks its pairs.
struct Level {
  unsigned span;

  __device__ bool operator()(unsigned t, unsigned s) const { return (t ^ s ^ span) < max(span, 1U); }
  __device__ bool in_one_half(unsigned t, unsigned s) const { return (t ^ s) < span; }

  /// For each token, the sum of `x` over the earlier tokens of its half.
  __device__ Block sums_before(const Block& x) const {
    return sum_columns<kLower>(x, [&](unsigned t, unsigned s) { return s < t && in_one_half(t, s); });
  }

  __device__ Block sums_after(const Block& x) const {
    return sum_columns<kUpper>(x, [&](unsigned t, unsigned s) { return s > t && in_one_half(t, s); });
  }

  __device__ Scales scales(const Block& w) const {
    constexpr float kNothingLeft = -128.0f;  // a decay of 0 in fp32, but finite in a product with 0
    const Block finite = make_block([&](int i) { return w[i] < kNothingLeft ? kNothingLeft : w[i]; });
    const Block before = sums_before(finite);
    return {decays_of(span > 0 ? before + finite : before), decays_of(before), decays_of(sums_after(finite))};
  }

  /// The gradient of w through `scales`, from each vector times its gradient.
  __device__ Block decay_gradient(const Keys& terms) const {
    const Block others = sums_after(terms.r + terms.a) + sums_before(written(terms));
    return span > 0 ? others + terms.r : others;
  }
};

template <int kDim>
struct KeyTiles {
  Tile<Bf16, kDim> r, a, k, b;

  __device__ void set_slabs(const Keys& keys) {
    r.set_slab(keys.r);
    a.set_slab(keys.a);
    k.set_slab(keys.k);
    b.set_slab(keys.b);
  }
};

/// The keys by their part in a forward step. On the way back, the readers and the writers change places.
template <int kDim>
struct Roles {
  const Tile<Bf16, kDim>&r, &a, &k, &b;
};

template <bool kForward, int kDim>
__device__ inline Roles<kDim> roles(const KeyTiles<kDim>& tiles) {
  return kForward ? Roles<kDim>{tiles.r, tiles.a, tiles.k, tiles.b} : Roles<kDim>{tiles.k, tiles.b, tiles.r, tiles.a};
}

/// What two bf16 parts leave of the scaled keys that read the state: r and a, or on the way back k and b.
template <int kDim>
struct ThirdParts {
  Tile<Bf16, kDim> r, a;

  template <Direction kDirection>
  __device__ void set_slabs(const Keys& keys) {
    constexpr bool kForward = kDirection == Direction::Forward;
    r.set_slab(remainder_of(remainder_of(kForward ? keys.r : keys.k)));
    a.set_slab(remainder_of(remainder_of(kForward ? keys.a : keys.b)));
  }
};

/// The scaled keys of a chunk, which every warp reads.
template <int kDim>
struct Operands {
  KeyTiles<kDim> keys;
  KeyTiles<kDim> remainders;     ///< only for a delicate or steep chunk
  ThirdParts<kDim> third_parts;  ///< only for a delicate chunk
  alignas(8) float decay[kDim];  ///< over the whole chunk

  __device__ void set_slabs(const Keys& unscaled, const Scales& scales) {
    keys.set_slabs(unscaled * scales);
    if (Block::column(7) == kChunk - 1) {
      decay[warp() * kBlock + Block::row(5)] = scales.r[5];
      decay[warp() * kBlock + Block::row(7)] = scales.r[7];
    }
  }
};

}  // namespace fusekit::rwkv7::chunked
