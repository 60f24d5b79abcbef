#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Stores 16 bytes in global memory if `wanted`. An `if` would become a branch that takes the arithmetic before the
/// store with it, where it can no longer overlap a wait.
__device__ inline void store_if(bool wanted, void* target, const uint32_t* words) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%4], {%0, %1, %2, %3}; }" ::"r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3]), "l"(target), "r"(static_cast<int>(wanted))
               : "memory");
}

}  // namespace fusekit::ptx
