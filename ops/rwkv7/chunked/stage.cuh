// A chunk's inputs in shared memory, and the recurrence's keys from them.
#pragma once

#include "rwkv7/chunked/operands.cuh"

namespace fusekit::rwkv7::chunked {

/// One head's parameters of rwkv7_mix.
template <int kDim>
struct alignas(kVectorBytes) Parameters {
  float values[kParameterCount][kDim];

  /// Ends with a barrier.
  __device__ void load(const Inputs& inputs, int column) {
    if (threadIdx.x < kDim) {
#pragma unroll
      for (int index = 0; index < kParameterCount; ++index) {
        const auto [data, dtype] = inputs.parameters[index];
        const int at = column + threadIdx.x;
        values[index][threadIdx.x] = dtype == DType::Float  ? static_cast<const float*>(data)[at]
                                     : dtype == DType::Half ? __half2float(static_cast<const __half*>(data)[at])
                                                            : __bfloat162float(static_cast<const Bf16*>(data)[at]);
      }
    }
    __syncthreads();
  }

  __device__ Channels own(Input input) const {
    return unpack(load_packed<kOwnChannels>(values[input - kKk] + ByTokens<kDim>::part() * kOwnChannels));
  }

  __device__ Block slab(Input input) const { return repeated_column(values[input - kKk] + warp() * kBlock); }
};

/// 1 over the least norm that a key is divided by.
inline constexpr float kLargestInverseNorm = 1 / kLeastKeyNorm;

/// What rwkv7_mix multiplies k by.
__device__ inline float key_factor(float rate, float update) { return fmaf(rate - 1.0f, update, 1.0f); }

template <typename C>
struct Stage {
  using T = typename C::T;
  static constexpr int kDim = C::kDim;

  Tile<T, kDim> r, k, v, a, b;
  DecayTile<T, kDim> w;

  // For rwkv7_mix, a number for each token.
  alignas(8) float inverse_norms[kChunk];
  float matches[kChunk];  ///< sum(r * k')
  float bonuses[kChunk];  ///< sum(r * k' * r_k)

  __device__ void fetch(const Inputs& inputs, const Place& place) {
    w.visit(inputs.wide_w, [&](auto& tile) { tile.fetch(inputs.tokens.w, place); });
    r.fetch(inputs.tokens.r, place);
    k.fetch(inputs.tokens.k, place);
    v.fetch(inputs.tokens.v, place);
    a.fetch(inputs.tokens.a, place);
    b.fetch(inputs.tokens.b, place);
  }

  /// By tokens: rwkv7_mix's sums over a head's channels.
  __device__ void open(const Parameters<kDim>& parameters) {
    if constexpr (C::kMix) {
      const Channels query = r.own(), key = k.own(), rate = a.own();
      const Channels scale = parameters.own(kKk), update = parameters.own(kKa), weight = parameters.own(kRk);
      float squares = 0, match = 0, bonus = 0;
#pragma unroll
      for (int i = 0; i < kOwnChannels; ++i) {
        const float term = query[i] * key[i] * key_factor(rate[i], update[i]);
        squares = fmaf(key[i] * scale[i], key[i] * scale[i], squares);
        match += term;
        bonus = fmaf(term, weight[i], bonus);
      }
      using Threads = ByTokens<kDim>;
      squares = Threads::sum(squares), match = Threads::sum(match), bonus = Threads::sum(bonus);
      if (Threads::part() == 0) {
        inverse_norms[Threads::token()] = fminf(rsqrtf(squares), kLargestInverseNorm);
        matches[Threads::token()] = match;
        bonuses[Threads::token()] = bonus;
      }
      __syncwarp();
    }
  }

  __device__ float own_bonus() const { return bonuses[ByTokens<kDim>::token()]; }
};

/// A warp's slab of a stage.
template <typename C>
struct Chunk {
  Stage<C>& stage;
  const Parameters<C::kDim>& parameters;
  bool wide_w;
  int tokens;
  bool starts_sequence;

  /// Whether the chunk is delicate whatever its keys. A short chunk hides repeats. A sequence's first y have few terms,
  /// and where those cancel, rwkv7_mix's norm scales their rounding up.
  __device__ bool is_delicate() const { return tokens < kChunk || (C::kMix && starts_sequence); }

  /// To the base 2.
  __device__ Block w() const {
    constexpr float kLog2E = 1.44269504f;
    const Block natural = stage.w.visit(wide_w, [](const auto& tile) { return tile.slab(); });
    return make_block([&](int i) { return natural[i] * kLog2E; });
  }

  __device__ Keys keys() const {
    const Keys given{stage.r.slab(), stage.a.slab(), stage.k.slab(), C::kMix ? Block{} : stage.b.slab()};
    if constexpr (!C::kMix) return given;
    const Block unit = given.k * parameters.slab(kKk) * repeated_row(stage.inverse_norms);
    const Block update = parameters.slab(kKa);
    return {given.r, make_block([&](int i) { return -unit[i]; }),
            make_block([&](int i) { return given.k[i] * key_factor(given.a[i], update[i]); }), unit * given.a};
  }

  /// `rk` with each token's own pair in fp32. After a strong decay, y is mostly that pair times v. Where its
  /// terms cancel, the group norm would scale their rounding up without bound.
  __device__ Block with_own_pairs(const Block& rk) const {
    if constexpr (!C::kMix) return rk;
    const Block own = repeated_column(stage.matches);
    return make_block([&](int i) { return Block::row(i) == Block::column(i) ? own[i] : rk[i]; });
  }
};

}  // namespace fusekit::rwkv7::chunked
