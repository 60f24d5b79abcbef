// One chunk of one head in shared memory, and the two ways in which a CTA of 2 * kDim threads divides it.
//
// By tokens: a thread has its own eight channels of one token. Global memory and sums over a head's channels go this
// way. By slabs: a warp has 16 channels of all tokens, as a block of channels by tokens. Products and sums over time go
// this way.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "rwkv7/chunked/kernels.h"
#include "rwkv7/chunked/products.cuh"

namespace fusekit::rwkv7::chunked {

static_assert(kChunk == kBlock);

inline constexpr int kOwnChannels = 8;
using Channels = Floats<kOwnChannels>;

template <int kDim>
struct ByTokens {
  static constexpr int kLanes = kDim / kOwnChannels;  ///< the threads that share a token

  __device__ static unsigned token() { return threadIdx.x / kLanes; }
  __device__ static unsigned part() { return threadIdx.x % kLanes; }

  __device__ static float sum(float x) {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) x += __shfl_xor_sync(kWholeWarp, x, distance);
    return x;
  }
};

/// Where a thread's token lies in the tensors.
struct Place {
  uint32_t row;
  uint32_t column;  ///< the head's first
  bool exists;      ///< false past the end of the sequence
};

template <typename T, int kDim>
struct alignas(kVectorBytes) Tile {
  using Threads = ByTokens<kDim>;
  static constexpr int kVector = kVectorLength<T>;
  static constexpr int kCopies = kOwnChannels / kVector;

  T rows[kChunk][kDim + kVector];  ///< the padding spreads a column over the banks

  /// Starts this thread's copy. A missing token is all zeros, and so leaves the state as it is.
  __device__ void fetch(const Tokens& from, const Place& place) {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const int channel = (copy * Threads::kLanes + Threads::part()) * kVector;
      ptx::copy_async(&rows[Threads::token()][channel], address(from, place, channel), place.exists ? kVectorBytes : 0);
    }
  }

  /// Writes out what this thread's `fetch` would overwrite.
  __device__ void write(const Tokens& to, const Place& place) const {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const int channel = (copy * Threads::kLanes + Threads::part()) * kVector;
      store_packed_if(place.exists && to.data != nullptr, address(to, place, channel),
                      load_packed<kVector>(&rows[Threads::token()][channel]));
    }
  }

  /// Writes a thread's own channels straight to the tensor.
  __device__ static void write(const Tokens& to, const Place& place, const Channels& values) {
    store_packed_if(place.exists && to.data != nullptr, address(to, place, Threads::part() * kOwnChannels),
                    pack<T>(values));
  }

  __device__ Channels own() const {
    return unpack(load_packed<kOwnChannels>(&rows[Threads::token()][Threads::part() * kOwnChannels]));
  }

  __device__ void set_own(const Channels& values) {
    store_packed(&rows[Threads::token()][Threads::part() * kOwnChannels], pack<T>(values));
  }

  /// Slab `index` as tokens by channels, or transposed, in the registers that a product's left operand needs.
  template <bool kTransposed = false>
  __device__ PackedBlock<T> left(int index) const {
    PackedBlock<T> block;
    auto& [q0, q1, q2, q3] = block.quadrants;
    ptx::load_matrices<kTransposed>(q0, q1, q2, q3, matrix_row(index, /*tokens_first=*/!kTransposed));
    return block;
  }

  /// The same block as `left`, in the registers that a right operand needs.
  template <bool kTransposed = false>
  __device__ PackedBlock<T> right(int index) const {
    PackedBlock<T> block;
    auto& [q0, q1, q2, q3] = block.quadrants;
    ptx::load_matrices<kTransposed>(q0, q2, q1, q3, matrix_row(index, /*tokens_first=*/kTransposed));
    return block;
  }

  __device__ PackedBlock<T> packed_slab() const { return left<true>(warp()); }

  /// This warp's slab, as channels by tokens.
  __device__ Block slab() const {
    if constexpr (std::is_same_v<T, float>) {
      return make_block([&](int i) { return rows[Block::column(i)][warp() * kBlock + Block::row(i)]; });
    } else {
      return unpacked(packed_slab());
    }
  }

  __device__ void set_slab(const Block& block) {
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
      for (int i = 0; i < Block::kElements; ++i) rows[Block::column(i)][warp() * kBlock + Block::row(i)] = block[i];
    } else {
      ptx::store_matrices_transposed(const_cast<T*>(matrix_row(warp(), false)), packed<T>(block).quadrants);
    }
  }

 private:
  __device__ static T* address(const Tokens& tokens, const Place& place, unsigned channel) {
    const uint32_t within_row = (place.column + channel) * sizeof(T);
    return reinterpret_cast<T*>(static_cast<char*>(tokens.data) + (uint64_t{place.row} * tokens.stride + within_row));
  }

  /// This lane's row of a slab's four matrices, of which the second has the later tokens or the later channels.
  __device__ const T* matrix_row(int index, bool tokens_first) const {
    const unsigned second = lane() & 8;
    const unsigned third = lane() / 2 & 8;
    return &rows[lane() % 8 + (tokens_first ? second : third)][index * kBlock + (tokens_first ? third : second)];
  }
};

/// The tile of w or its gradient, whose type is known only at run time.
template <typename T, int kDim>
union DecayTile {
  Tile<T, kDim> narrow;
  Tile<float, kDim> wide;

  template <typename Visitor>
  __device__ auto visit(bool is_wide, Visitor visitor) {
    return is_wide ? visitor(wide) : visitor(narrow);
  }
};

/// A state in bf16, as the products read it: blocks of values by keys, whose quadrants lie as the lanes hold them.
template <int kDim>
struct alignas(kVectorBytes) StateTile {
  static constexpr int kSlabs = kDim / kBlock;
  uint32_t words[kSlabs][kSlabs][4][kWarpSize];

  /// Stores a block of this warp's values, in shared or global memory.
  __device__ void set(int keys, const PackedBlock<Bf16>& block) {
#pragma unroll
    for (int quadrant = 0; quadrant < 4; ++quadrant) words[warp()][keys][quadrant][lane()] = block.quadrants[quadrant];
  }

  __device__ void fetch(const StateTile& from) {
#pragma unroll
    for (int keys = 0; keys < kSlabs; ++keys) {
      const uint32_t* source = from.words[warp()][keys][lane() / 8] + lane() % 8 * 4;
      ptx::copy_async(words[warp()][keys][lane() / 8] + lane() % 8 * 4, source, kVectorBytes);
    }
  }

  /// This warp's values by a slab of keys.
  __device__ PackedBlock<Bf16> own_values(int keys) const {
    PackedBlock<Bf16> block;
    auto& [q0, q1, q2, q3] = block.quadrants;
    ptx::load_matrices<false>(q0, q1, q2, q3, words[warp()][keys][lane() / 8] + lane() % 8 * 4);
    return block;
  }

  /// This warp's keys by a slab of values.
  __device__ PackedBlock<Bf16> own_keys(int values) const {
    PackedBlock<Bf16> block;
    auto& [q0, q1, q2, q3] = block.quadrants;
    const unsigned mirrored = lane() / 16 | (lane() / 4 & 2);
    ptx::load_matrices<true>(q0, q1, q2, q3, words[values][warp()][mirrored] + lane() % 8 * 4);
    return block;
  }
};

/// What the forward leaves of a chunk, in global memory.
template <int kDim>
struct Checkpoint {
  StateTile<kDim> state;

  /// For a delicate chunk, each thread's part of U, which the rounded state would not give again. Any other chunk marks
  /// U as absent, since the backward may judge a chunk on the border differently.
  uint4 reads[ByTokens<kDim>::kLanes * kChunk];
  static constexpr uint32_t kAbsent = ~0U;  ///< a NaN that no rounding gives

  __device__ void set_reads(bool present, const Block& u) {
    constexpr int kThreadsOfSector = 2;
    const auto [words] = packed(u);
    store_packed_if(present || threadIdx.x < kThreadsOfSector, reads + threadIdx.x,
                    Packed<uint4>{present ? words[0] : kAbsent, words[1], words[2], words[3]});
  }

  __device__ bool has_reads() const { return reads[0].x != kAbsent; }

  __device__ Block get_reads() const {
    const uint4 words = reads[threadIdx.x];
    return unpacked(PackedBlock<Bf16>{words.x, words.y, words.z, words.w});
  }
};

}  // namespace fusekit::rwkv7::chunked
