// Runs of elements as they lie in memory (Packed) and as kernels compute on them (Floats).
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "common/dtype.h"
#include "common/ptx/load.cuh"
#include "common/ptx/opaque.cuh"
#include "common/ptx/store.cuh"

namespace fusekit {

template <typename T>
inline constexpr int kVectorLength = kVectorBytes / sizeof(T);

template <size_t N>
using Floats = std::array<float, N>;

template <size_t N>
__device__ inline float dot(const Floats<N>& a, const Floats<N>& b) {
  float total = 0.0f;
#pragma unroll
  for (int i = 0; i < N; ++i) total = fmaf(a[i], b[i], total);
  return total;
}

/// N elements held as whole words, so that two 16-bit elements are sure to share a register.
template <typename T, size_t N = kVectorLength<T>>
struct Packed {
  static constexpr int kWords = N * sizeof(T) / 4;
  uint32_t words[kWords];
};

template <typename T>
__device__ inline float2 unpack_pair(uint32_t word) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half22float2(reinterpret_cast<const __half2&>(word));
  } else {
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000U)};
  }
}

template <typename T>
__device__ inline uint32_t pack_pair(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

template <typename T, size_t N>
__device__ inline Floats<N> unpack(const Packed<T, N>& packed) {
  Floats<N> values;
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      values[i] = __uint_as_float(packed.words[i]);
    } else {
      const float2 pair = unpack_pair<T>(packed.words[i]);
      values[2 * i] = pair.x;
      values[2 * i + 1] = pair.y;
    }
  }
  return values;
}

template <typename T, size_t N>
__device__ inline Packed<T, N> pack(const Floats<N>& values) {
  Packed<T, N> packed;
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      packed.words[i] = __float_as_uint(values[i]);
    } else {
      packed.words[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
    }
  }
  return packed;
}

/// `packed` again, but unknown to the compiler, which must then unpack the words anew rather than hold the floats.
template <typename T, size_t N>
__device__ inline Packed<T, N> kept_packed(Packed<T, N> packed) {
  if constexpr (sizeof(T) < 4) {
#pragma unroll
    for (uint32_t& word : packed.words) ptx::pin_pair(word);
  }
  return packed;
}

/// `source` is aligned to 16 bytes, and N elements fill whole vectors.
template <size_t N, typename T>
__device__ inline Packed<T, N> load_packed(const T* source) {
  static_assert(Packed<T, N>::kWords % 4 == 0);
  Packed<T, N> packed;
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; i += 4) {
    const uint4 vector = reinterpret_cast<const uint4*>(source)[i / 4];
    packed.words[i] = vector.x;
    packed.words[i + 1] = vector.y;
    packed.words[i + 2] = vector.z;
    packed.words[i + 3] = vector.w;
  }
  return packed;
}

/// `load_packed` from global memory, or zeros unless `wanted`, without a branch.
template <size_t N, ptx::Caching kCaching = ptx::Caching::Keep, typename T>
__device__ inline Packed<T, N> load_packed_if(bool wanted, const T* source) {
  Packed<T, N> packed{};
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; i += 4) {
    ptx::load_if<kCaching>(wanted, source + i * 4 / sizeof(T), packed.words + i);
  }
  return packed;
}

template <typename T, size_t N>
__device__ inline void store_packed(T* target, const Packed<T, N>& packed) {
  static_assert(Packed<T, N>::kWords % 4 == 0);
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; i += 4) {
    const uint32_t* words = packed.words + i;
    reinterpret_cast<uint4*>(target)[i / 4] = {words[0], words[1], words[2], words[3]};
  }
}

/// `store_packed` into global memory, if `wanted`, without a branch.
template <typename T, size_t N>
__device__ inline void store_packed_if(bool wanted, T* target, const Packed<T, N>& packed) {
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; i += 4) ptx::store_if(wanted, target + i * 4 / sizeof(T), packed.words + i);
}

}  // namespace fusekit
