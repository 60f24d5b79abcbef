// How an epilogue subtile of a thread's accumulators moves through shared memory. fragment_map.h has the indices.
#pragma once

#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/copy_sm90.hpp>

#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

/// The shuffle tells the compiler that the warp's number is uniform.
__device__ inline Lane this_lane() {
  return {static_cast<int>(__shfl_sync(~0U, threadIdx.x / kWarpSize % kWarpgroupWarps, 0)),
          static_cast<int>(threadIdx.x % kWarpSize)};
}

/// `E` is an EpilogueTile.
template <typename E>
class Fragment {
 public:
  using Accumulators = typename E::Accumulators;

  __device__ Position corner(int subtile) const { return E::map().corner(lane, subtile); }
  __device__ Position place(int i) const { return E::map().place(lane, i); }

  /// Rounds a subtile into `buffer`, in the layout that TMA stores from.
  __device__ void write(const Accumulators& acc, int subtile, std::byte* buffer) const {
#pragma unroll
    for (int i = 0; i < E::kSubtileValues; i += kAtOnce) {
      const auto value = [&](int j) { return acc[E::map().index(subtile, i + j)]; };
      if constexpr (E::kDType == DType::Float) {
        pair_at(buffer, i) = {value(0), value(1)};
      } else {
        write_eight({value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)}, buffer, i);
      }
    }
  }

  /// acc = f(acc, input) for the subtile of an input that lies in `buffer`, in the layout that TMA loads to. Values
  /// that the previous subtile also has are left alone.
  template <typename F>
  __device__ void combine(Accumulators& acc, int subtile, std::byte* buffer, F f) const {
    const int overlap = E::map().overlap(subtile);
#pragma unroll
    for (int i = 0; i < E::kSubtileValues; i += kAtOnce) {
      if (i + kAtOnce <= overlap) continue;
      Floats<kAtOnce> input;
      if constexpr (E::kDType == DType::Float) {
        const float2 pair = pair_at(buffer, i);
        input = {pair.x, pair.y};
      } else {
        input = read_eight(buffer, i);
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        float& value = acc[E::map().index(subtile, i + j)];
        if (i + j >= overlap) value = f(value, input[j]);
      }
    }
  }

  /// Values i to i + 7 of a 16-bit subtile in `buffer`.
  __device__ Floats<8> read_eight(std::byte* buffer, int i) const {
    Packed<typename E::T> packed;
    auto& words = packed.words;
    LoadMatrices::copy(matrix_row_at(buffer, i), words[0], words[1], words[2], words[3]);
    return unpack(packed);
  }

  __device__ void write_eight(const Floats<8>& values, std::byte* buffer, int i) const {
    const Packed<typename E::T> packed = pack<typename E::T>(values);
    const auto& words = packed.words;
    StoreMatrices::copy(words[0], words[1], words[2], words[3], matrix_row_at(buffer, i));
  }

  __device__ static std::byte* address(std::byte* buffer, Position at) {
    return buffer + swizzled<kRowBytes>(at.row * kRowBytes + at.column * sizeof(T));
  }

  const Lane lane;

 private:
  using T = typename E::T;
  using StoreMatrices = std::conditional_t<E::kSwapped, cute::SM90_U16x8_STSM_T, cute::SM90_U32x4_STSM_N>;
  using LoadMatrices = std::conditional_t<E::kSwapped, cute::SM75_U16x8_LDSM_T, cute::SM75_U32x4_LDSM_N>;
  static constexpr int kAtOnce = E::kDType == DType::Float ? 2 : 8;  ///< values that one instruction moves
  static constexpr int kRowBytes = E::kSubtileColumns * sizeof(T);

  __device__ float2& pair_at(std::byte* buffer, int i) const {
    return *reinterpret_cast<float2*>(address(buffer, place(i)));
  }

  /// The row of an 8 x 8 matrix that this lane addresses when values i to i + 7 move as four such matrices.
  __device__ cute::uint128_t& matrix_row_at(std::byte* buffer, int i) const {
    const Position matrix =
        E::map().position(E::map().warp_row(lane) + lane.index / 8 % 2 * 8, 2 * i + lane.index / 16 * 8);
    return *reinterpret_cast<cute::uint128_t*>(address(buffer, matrix + Position{lane.index % 8, 0}));
  }
};

}  // namespace fusekit::gemm
