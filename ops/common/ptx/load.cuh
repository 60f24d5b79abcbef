#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Whether what a load brings should stay in the caches, or be the first to make room.
enum class Caching { Keep, Stream };

/// Loads 16 bytes of global memory into `words` if `wanted`. An `if` may become a branch, and the compiler then waits
/// for one load before issuing the next.
template <Caching kCaching>
__device__ inline void load_if(bool wanted, const void* source, uint32_t* words) {
#define FUSEKIT_LOAD_IF(LOAD)                                                                       \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p " LOAD ".v4.b32 {%0, %1, %2, %3}, [%4]; }" \
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])                     \
               : "l"(source), "r"(static_cast<int>(wanted))                                         \
               : "memory")
  if constexpr (kCaching == Caching::Keep) {
    FUSEKIT_LOAD_IF("ld.global");
  } else {
    FUSEKIT_LOAD_IF("ld.global.cs");
  }
#undef FUSEKIT_LOAD_IF
}

/// `load_if` for 8 bytes.
__device__ inline void load_two_words_if(bool wanted, const void* source, uint32_t* words) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
               : "+r"(words[0]), "+r"(words[1])
               : "l"(source), "r"(static_cast<int>(wanted))
               : "memory");
}

/// `load_if` for 4 bytes.
__device__ inline void load_word_if(bool wanted, const void* source, uint32_t& word) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(word)
               : "l"(source), "r"(static_cast<int>(wanted))
               : "memory");
}

/// `load_if` for 2 bytes, which are extended with zeros.
__device__ inline void load_half_word_if(bool wanted, const void* source, uint32_t& word) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
               : "+r"(word)
               : "l"(source), "r"(static_cast<int>(wanted))
               : "memory");
}

/// A load that sees the `store_relaxed` of another CTA, but orders no other access.
__device__ inline uint32_t load_relaxed(const uint32_t* address) {
  uint32_t word;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(address) : "memory");
  return word;
}

}  // namespace fusekit::ptx
