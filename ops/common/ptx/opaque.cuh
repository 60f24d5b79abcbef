// Statements that cost nothing or next to nothing, but keep the compiler from rearranging the code around a value.
#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// `value` is computed here, and is unknown to the compiler afterwards. Before `pdl_wait`, a pin keeps the arithmetic
/// from sinking below the wait, where the arithmetic would add to the latency.
__device__ inline void pin(unsigned& value) { asm volatile("" : "+r"(value)); }

template <typename Wide>
__device__ inline void pin(Wide& value) {
  static_assert(sizeof(Wide) == sizeof(uint64_t));
  asm volatile("" : "+l"(value));
}

/// Pins a pair of 16-bit elements. ptxas sees through an empty statement, so the pair passes through a permute.
__device__ inline void pin_pair(uint32_t& word) { asm volatile("prmt.b32 %0, %0, %0, 0x7610;" : "+r"(word)); }

/// A copy that stays inside its branch. Plain copies under several conditions become a select for each condition.
__device__ inline float moved(float value) {
  float copy;
  asm volatile("mov.b32 %0, %1;" : "=f"(copy) : "f"(value));
  return copy;
}

/// Gives `value` a register with any contents, at this point of the code.
__device__ inline void define_register(float& value) { asm volatile("" : "=f"(value)); }

}  // namespace fusekit::ptx

namespace fusekit {

__device__ inline unsigned computed_now(unsigned value) {
  ptx::pin(value);
  return value;
}

/// A pinned address that the compiler still knows to be in global memory.
template <typename T>
__device__ inline T* computed_now(T* address) {
  auto global = __cvta_generic_to_global(address);
  ptx::pin(global);
  return static_cast<T*>(__cvta_global_to_generic(global));
}

/// A pinned address that the compiler still knows to be in shared memory.
template <typename T>
__device__ inline T* computed_now_shared(T* address) {
  return static_cast<T*>(
      __cvta_shared_to_generic(computed_now(static_cast<unsigned>(__cvta_generic_to_shared(address)))));
}

}  // namespace fusekit
