// A head's state in fp32 registers, and its step over one chunk. With tokens as rows and the scaled keys as capitals:
//
//   U = inverse (A S + ak V)        Y = R S + rb U + rk V        S <- decay (S + B^T U + K^T V)
//
// Row t of U is what a_t reads. The state's columns do not mix, so each warp keeps 16 of them, transposed.
// The state's gradient takes the same step back in time, with (R, A) and (K, B) exchanged, dY for V, and dV for Y.
#pragma once

#include "rwkv7/chunked/pairs.cuh"

namespace fusekit::rwkv7::chunked {

/// What a step gives for a warp's values, by tokens: U and Y, or their counterparts dU and dV.
struct Reads {
  Block u, y;
};

struct Ignore {
  template <typename... Arguments>
  __device__ void operator()(const Arguments&...) const {}
};

/// In place of a block of values that are all 0.
struct NoValues {};

/// `sum += values * y^T`.
template <typename T, Shape kShape>
__device__ inline void add_values(Block& sum, const PackedBlock<T>& values, const Tf32Block<kShape>& y) {
  add_product(sum, as_tf32(unpacked(values)), y);
}

template <typename T>
__device__ inline void add_values(Block& sum, const PackedBlock<T>& values, const PackedBlock<Bf16>& y) {
  add_product(sum, as_bf16(values), y);
}

template <typename Right>
__device__ inline void add_values(Block&, NoValues, const Right&) {}

__device__ inline NoValues remainder_of(NoValues) { return {}; }

/// U from what a reads of the state before the chunk.
template <Shape kShape, typename Values>
__device__ inline Block solve(const Mixing<kShape>& mixing, Block from_state, const Values& values) {
  add_values(from_state, values, mixing.ak);
  return product(rounded(from_state), mixing.inverse);
}

/// A step is `begin_step`, `read` and `end_step`.
template <int kDim>
struct State {
  static constexpr int kSlabs = kDim / kBlock;
  Block blocks[kSlabs];

  /// `matrix` is keys by values. Null gives zeros.
  __device__ static State load(const float* matrix) {
    State state{};
    if (matrix == nullptr) return state;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      state.blocks[slab] = make_block([&](int i) { return matrix[at(slab, i)]; });
    return state;
  }

  __device__ static State unit() {
    State state;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) state.blocks[slab] = slab == warp() ? identity() : Block{};
    return state;
  }

  __device__ void store(float* matrix) const {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < Block::kElements; ++i) matrix[at(slab, i)] = blocks[slab][i];
    }
  }

  /// The part of a step that needs no mixing, which is then found beside the main products rather than before a branch.
  /// Returns what the remainders add to the reads.
  template <Direction kDirection>
  __device__ Reads begin_step(const Operands<kDim>& operands, Kind kind) {
    constexpr bool kForward = kDirection == Direction::Forward;
    if (!kForward && kind != Kind::Steep) decay(operands);
    Reads reads{};
    if (kind != Kind::Delicate) return reads;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      roles<kForward>(operands.remainders).read(reads, slab, packed(blocks[slab]));
      roles<kForward>(operands.keys).read(reads, slab, packed(remainder_of(blocks[slab])));
    }
    return reads;
  }

  /// Goes on with the step: forward with a lower mixing, and back with an upper one. `on_read(slab, block)` sees each
  /// block as the products read it.
  template <Shape kShape, typename Values, typename OnRead = Ignore>
  __device__ void read(Reads& reads, const Operands<kDim>& operands, const Mixing<kShape>& mixing, const Values& values,
                       OnRead on_read = {}) const {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      on_read(slab, packed(blocks[slab]));
      roles<kShape == kLower>(operands.keys).read(reads, slab, packed(blocks[slab]));
    }
    reads.u = solve(mixing, reads.u, values);
    add_values(reads.y, values, mixing.rk);
    add_product(reads.y, rounded(reads.u), mixing.rb);
  }

  /// The writers of a steep chunk are scaled for the state after its decay, and those of others for the state before.
  template <Direction kDirection, typename Values>
  __device__ void end_step(const Operands<kDim>& operands, Kind kind, const Block& u, const Values& values) {
    constexpr bool kForward = kDirection == Direction::Forward;
    if (kind == Kind::Steep) {
      decay(operands);
    } else if (kind == Kind::Delicate) {
      write(roles<kForward>(operands.remainders), u, values);
      write(roles<kForward>(operands.keys), remainder_of(u), remainder_of(values));
    }
    write(roles<kForward>(operands.keys), u, values);
    if (kForward && kind != Kind::Steep) decay(operands);
  }

 private:
  /// The keys by their part in a forward step.
  struct Roles {
    const Tile<Bf16, kDim>&r, &a, &k, &b;

    __device__ void read(Reads& reads, int slab, const PackedBlock<Bf16>& block) const {
      add_product(reads.u, block, a.right(slab));
      add_product(reads.y, block, r.right(slab));
    }
  };

  template <bool kForward>
  __device__ static Roles roles(const KeyTiles<kDim>& tiles) {
    return kForward ? Roles{tiles.r, tiles.a, tiles.k, tiles.b} : Roles{tiles.k, tiles.b, tiles.r, tiles.a};
  }

  template <typename Values>
  __device__ void write(const Roles& keys, const Block& u, const Values& values) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      add_values(blocks[slab], values, keys.k.template right<true>(slab));
      add_product(blocks[slab], packed(u), keys.b.template right<true>(slab));
    }
  }

  __device__ void decay(const Operands<kDim>& operands) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      blocks[slab] = blocks[slab] * repeated_row(operands.decay + slab * kBlock);
  }

  __device__ static int at(int slab, int i) {
    return (slab * kBlock + Block::column(i)) * kDim + warp() * kBlock + Block::row(i);
  }
};

}  // namespace fusekit::rwkv7::chunked
