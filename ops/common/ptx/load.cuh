#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Loads 16 bytes of global memory into `words` if `wanted`. An `if` may become a branch, and the compiler then waits
/// for one load before it issues the next.
__device__ inline void load_if(bool wanted, const void* source, uint32_t* words) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(source), "r"(static_cast<int>(wanted))
               : "memory");
}

}  // namespace fusekit::ptx
