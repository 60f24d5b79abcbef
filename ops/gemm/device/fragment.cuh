// Where a thread's accumulators belong in the output, and how an epilogue subtile moves through shared memory.
#pragma once

#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/copy_sm90.hpp>

#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

/// In wgmma's layout a thread holds, of each 16 x 8 block, columns 2 * pair and the next, in rows group and group + 8.
struct Lane {
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize % kWarpgroupWarps, 0);  // known to be uniform
  const int index = threadIdx.x % kWarpSize;
  const int group = index / 4;
  const int pair = index % 4;
};

/// In an RS wgmma, any row of A can play any row of the instruction. A thread's two rows in one MMA-M iteration are the
/// returned row and the next, of its warp's 32. That choice makes the reads of A 8 bytes wide and free of bank
/// conflicts.
__device__ inline int interleaved_row(const Lane& lane, int mma_m) {
  return lane.group % 2 * 2 + lane.group / 4 * 4 + mma_m * 8 + lane.group / 2 % 2 * 16;
}

/// A place in the output.
struct Position {
  int row;
  int column;

  __device__ Position operator+(const Position& other) const { return {row + other.row, column + other.column}; }
};

/// Turns the kernel's orientation into the output's.
template <typename C>
__device__ Position position(int m, int n) {
  return C::kSwapped ? Position{n, m} : Position{m, n};
}

/// Values 2i and 2i + 1 of a subtile are neighbours in a row of the output, or in a column if the tile swaps.
template <typename C>
class Fragment {
 public:
  using Accumulators = typename C::Accumulators;

  /// Which accumulator is value `i` of subtile `subtile`.
  __device__ static constexpr int index(int subtile, int i) {
    constexpr int kMmaValues = C::kAccumulators / C::kMmaM;
    if (!C::kRS) return subtile / kSubtilesAcross * kMmaValues + first_column(subtile) / 2 + i;
    return i / 8 * kMmaValues + subtile * 8 + (i & 4) + 2 * row_bit(i) + column_bit(i);
  }

  /// The number of a subtile's first values that also belong to the previous subtile.
  __device__ static constexpr int overlap(int subtile) {
    return C::kRS ? 0 : (subtile % kSubtilesAcross * kSubtileN - first_column(subtile)) / 2;
  }

  /// A subtile's corner, relative to the corner of the warpgroup's part of the tile.
  __device__ Position corner(int subtile) const {
    if (C::kRS) return position<C>(lane.warp * kWarpSize, subtile * 16);
    return position<C>(subtile / kSubtilesAcross * kWgmmaM + lane.warp / C::kStoreWarps * 16, first_column(subtile));
  }

  /// Value `i`'s place within its subtile.
  __device__ Position place(int i) const {
    if (!C::kRS) {
      return position<C>(warp_row() + lane.group + 8 * (i / 2 % 2), i / 4 * 8 + 2 * lane.pair + i % 2);
    }
    return position<C>(interleaved_row(lane, i / 8) + row_bit(i), (i & 4) * 2 + 2 * lane.pair + column_bit(i));
  }

  /// Rounds a subtile into `buffer`, in the layout that TMA stores from.
  __device__ void write(const Accumulators& acc, int subtile, std::byte* buffer) const {
#pragma unroll
    for (int i = 0; i < C::kSubtileValues; i += kAtOnce) {
      const auto value = [&](int j) { return acc[index(subtile, i + j)]; };
      if constexpr (C::kDType == DType::Float) {
        pair_at(buffer, i) = {value(0), value(1)};
      } else {
        const auto word = [&](int j) { return pack_pair<T>(value(2 * j), value(2 * j + 1)); };
        StoreMatrices::copy(word(0), word(1), word(2), word(3), matrix_row_at(buffer, i));
      }
    }
  }

  /// Adds the subtile that lies in `buffer`, in the layout that TMA loads to.
  __device__ void add(Accumulators& acc, int subtile, std::byte* buffer) const {
#pragma unroll
    for (int i = 0; i < C::kSubtileValues; i += kAtOnce) {
      if (i + kAtOnce <= overlap(subtile)) continue;
      Floats<kAtOnce> values;
      if constexpr (C::kDType == DType::Float) {
        const float2 pair = pair_at(buffer, i);
        values = {pair.x, pair.y};
      } else {
        Packed<T> packed;
        auto& words = packed.words;
        LoadMatrices::copy(matrix_row_at(buffer, i), words[0], words[1], words[2], words[3]);
        values = unpack(packed);
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (i + j >= overlap(subtile)) acc[index(subtile, i + j)] += values[j];
      }
    }
  }

  __device__ static std::byte* address(std::byte* buffer, Position at) {
    return buffer + swizzled<kRowBytes>(at.row * kRowBytes + at.column * sizeof(T));
  }

  const Lane lane;

 private:
  using T = typename C::T;
  using StoreMatrices = std::conditional_t<C::kSwapped, cute::SM90_U16x8_STSM_T, cute::SM90_U32x4_STSM_N>;
  using LoadMatrices = std::conditional_t<C::kSwapped, cute::SM75_U16x8_LDSM_T, cute::SM75_U32x4_LDSM_N>;
  static constexpr int kAtOnce = C::kDType == DType::Float ? 2 : 8;  ///< values that one instruction moves
  static constexpr int kSubtilesAcross = C::kSubtiles / C::kMmaM;
  static constexpr int kSubtileN =
      2 * C::kSubtileValues;  ///< along the tile's columns, if A is read from shared memory
  static constexpr int kRowBytes = C::kSubtileColumns * sizeof(T);

  __device__ static constexpr int first_column(int subtile) {
    const int across = subtile % kSubtilesAcross;
    return across == kSubtilesAcross - 1 ? C::kN - kSubtileN : across * kSubtileN;
  }

  /// This warp's first row among its store group's, in the kernel's orientation.
  __device__ int warp_row() const { return lane.warp % C::kStoreWarps * 16; }

  // Which of the thread's two rows and two columns, in the kernel's orientation, value i has if A is in registers.
  __device__ static constexpr int row_bit(int i) { return C::kSwapped ? i % 2 : i / 2 % 2; }
  __device__ static constexpr int column_bit(int i) { return C::kSwapped ? i / 2 % 2 : i % 2; }

  __device__ float2& pair_at(std::byte* buffer, int i) const {
    return *reinterpret_cast<float2*>(address(buffer, place(i)));
  }

  /// The row of an 8 x 8 matrix that this lane addresses when values i to i + 7 move as four such matrices.
  __device__ cute::uint128_t& matrix_row_at(std::byte* buffer, int i) const {
    const Position matrix = position<C>(warp_row() + lane.index / 8 % 2 * 8, 2 * i + lane.index / 16 * 8);
    return *reinterpret_cast<cute::uint128_t*>(address(buffer, matrix + Position{lane.index % 8, 0}));
  }
};

}  // namespace fusekit::gemm
