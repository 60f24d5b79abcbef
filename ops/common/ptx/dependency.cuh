#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Makes `word` depend on `other`, and leaves its value. The CTA must have one or two dimensions: the instruction is
/// `word | other & 0`, with a zero that ptxas does not know.
__device__ inline void add_dependency(uint32_t& word, uint32_t other) {
  asm volatile("lop3.b32 %0, %0, %1, %2, 0xf8;" : "+r"(word) : "r"(other), "r"(blockDim.z - 1));
}

}  // namespace fusekit::ptx
