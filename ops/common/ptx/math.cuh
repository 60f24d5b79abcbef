// Arithmetic instructions that CUDA C++ has no name for.
#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// 2^x in one MUFU instruction, with subnormal results flushed to zero.
__device__ inline float exp2_approximate(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// max(z, 0). Unlike fmaxf, the instruction keeps a NaN.
__device__ inline float relu(float z) {
  float result;
  asm("max.NaN.f32 %0, %1, 0f00000000;" : "=f"(result) : "f"(z));
  return result;
}

/// `acc += a * b` for a 16 x 16 `a` and a 16 x 8 `b` of bf16, spread over a warp.
__device__ inline void mma_m16n8k16(float (&acc)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace fusekit::ptx
