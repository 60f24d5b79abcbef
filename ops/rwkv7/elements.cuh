// Single elements of tensors whose dtype is known only at run time, and a decay in the form that a step applies.
#pragma once

#include "common/vector.cuh"
#include "rwkv7/kernels.h"

namespace fusekit::rwkv7 {

using Index = std::array<int64_t, 4>;

__device__ inline const char* address_in(const Strided& tensor, const Index& index) {
  int64_t offset = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) offset += index[i] * tensor.strides[i];
  return static_cast<const char*>(tensor.data) + offset * size_of(tensor.dtype);
}

/// 0 unless `wanted`. The dtype costs no branch, so that the loads of several tensors are in flight together.
__device__ inline float load(const Strided& tensor, const Index& index, bool wanted = true) {
  wanted &= tensor.data != nullptr;
  const char* const address = address_in(tensor, index);
  uint32_t word = 0;
  uint32_t half_word = 0;
  ptx::load_word_if(wanted && tensor.dtype == DType::Float, address, word);
  ptx::load_half_word_if(wanted && tensor.dtype != DType::Float, address, half_word);
  const float as_half = unpack_pair<__half>(half_word).x;
  return tensor.dtype == DType::Half ? as_half : __uint_as_float(word | half_word << 16);
}

__device__ inline void store(const Dense& tensor, int64_t offset, float value) {
  if (tensor.data == nullptr) return;
  if (tensor.dtype == DType::Float) {
    static_cast<float*>(tensor.data)[offset] = value;
  } else if (tensor.dtype == DType::Half) {
    static_cast<__half*>(tensor.data)[offset] = value;
  } else {
    static_cast<__nv_bfloat16*>(tensor.data)[offset] = value;
  }
}

/// exp(w) as the sum of two floats. One float's rounding error would build up over the thousands of steps that a decay
/// near 1 remembers.
struct Decay {
  float high, low;

  __device__ static Decay of(float w) {
    const float high = expf(w);
    return {high, fabsf(w) < 0.5f ? expm1f(w) - (high - 1.0f) : 0.0f};
  }

  /// `decay * x + addend`.
  __device__ float apply(float x, float addend) const { return fmaf(high, x, fmaf(low, x, addend)); }
};

/// The sum over the lanes whose indices differ only in the bits from `kFirst` up to `kEnd`, which are powers of two.
template <int kFirst, int kEnd, typename Number>
__device__ inline Number sum_over_lanes(Number value) {
#pragma unroll
  for (int distance = kFirst; distance < kEnd; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

}  // namespace fusekit::rwkv7
