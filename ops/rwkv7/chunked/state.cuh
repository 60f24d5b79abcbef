// A head's state in fp32 registers, and its step over one chunk. With tokens as rows and the scaled keys as capitals:
//
//   U = inverse (A S + ak V)        Y = R S + rb U + rk V        S <- decay (S + B^T U + K^T V)
//
// Row t of U is what a_t reads. The state's columns do not mix, so each warp keeps 16 of them, transposed.
// The state's gradient takes the same step back in time, with (R, A) and (K, B) exchanged, dY for V, and dV for Y.
#pragma once

#include "rwkv7/chunked/mixing.cuh"

namespace fusekit::rwkv7::chunked {

/// What a step gives for a warp's values, by tokens: U and Y, or their counterparts dU and dV.
struct Reads {
  Block u, y;
};

struct Ignore {
  template <typename... Arguments>
  __device__ void operator()(const Arguments&...) const {}
};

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

  /// On the way back, a step begins with the decay; see `end_step`.
  template <Direction kDirection>
  __device__ void begin_step(const Operands<kDim>& operands, Kind kind) {
    if (kDirection == Direction::Backward && kind != Kind::Steep) decay(operands);
  }

  /// Goes forward with a lower mixing, and back with an upper one. `on_read(slab, block)` sees each block as the
  /// products read it. A delicate chunk repeats the work, so that any other chunk's products overlap with finding its
  /// mixing.
  template <Shape kShape, typename Values, typename OnRead = Ignore>
  __device__ Reads read(const Operands<kDim>& operands, Kind kind, const Mixing<kShape>& mixing, const Values& values,
                        OnRead on_read = {}) {
    const Roles<kDim> keys = roles<kShape == kLower>(operands.keys);
    Reads reads{};
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      on_read(slab, packed(blocks[slab]));
      add_product(reads.u, packed(blocks[slab]), keys.a.right(slab));
      add_product(reads.y, packed(blocks[slab]), keys.r.right(slab));
    }
    reads.u = solve(mixing, reads.u, values);
    if (kind == Kind::Delicate) {
      reads = multiply_precisely<kShape == kLower>(operands);
      reads.u = solve_precisely(operands, mixing.inverse, reads.u, values);
    }
    add_values(reads.y, values, mixing.rk);
    add_product(reads.y, rounded(reads.u), mixing.rb);
    return reads;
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
  /// A S and R S to fp32's precision. Unrolled, the loop would spill, so the blocks rotate through the first place.
  template <bool kForward>
  __device__ Reads multiply_precisely(const Operands<kDim>& operands) {
    const Roles<kDim> first = roles<kForward>(operands.keys), second = roles<kForward>(operands.remainders);
    const ThirdParts<kDim>& third = operands.third_parts;
    Reads reads{};
#pragma unroll 1
    for (int slab = 0; slab < kSlabs; ++slab) {
      const Block block = blocks[0];
      const ThreeParts parts = three_parts(block);
      reads.u = reads.u + product(parts, ThreeParts{first.a.right(slab), second.a.right(slab), third.a.right(slab)});
      reads.y = reads.y + product(parts, ThreeParts{first.r.right(slab), second.r.right(slab), third.r.right(slab)});
#pragma unroll
      for (int i = 0; i < kSlabs; ++i) blocks[i] = i + 1 < kSlabs ? blocks[i + 1] : block;
    }
    return reads;
  }

  template <typename Values>
  __device__ void write(const Roles<kDim>& keys, const Block& u, const Values& values) {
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
