// The 8 x 8 matrices of a warp's tensor-core products. Lane 4g + c holds columns 2c and 2c + 1 of row g.
#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Loads four 16-bit matrices from shared memory. Lane 8m + i gives the address of row i of matrix m.
template <bool kTransposed>
__device__ inline void load_matrices(uint32_t& m0, uint32_t& m1, uint32_t& m2, uint32_t& m3, const void* row) {
#define FUSEKIT_LOAD_MATRICES(MODIFIER)                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" MODIFIER ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(m0), "=r"(m1), "=r"(m2), "=r"(m3)                                       \
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))                    \
               : "memory")
  if constexpr (kTransposed) {
    FUSEKIT_LOAD_MATRICES(".trans");
  } else {
    FUSEKIT_LOAD_MATRICES("");
  }
#undef FUSEKIT_LOAD_MATRICES
}

__device__ inline uint32_t transpose_matrix(uint32_t matrix) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

/// The reverse of `load_matrices<true>`.
__device__ inline void store_matrices_transposed(void* row, const uint32_t (&matrices)[4]) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
               "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
               : "memory");
#else
  const unsigned lane = threadIdx.x % 32;
#pragma unroll
  for (int m = 0; m < 4; ++m) {
    const uint32_t target = __shfl_sync(~0U, address, 8 * m + lane / 4) + 4 * (lane % 4);
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(target), "r"(transpose_matrix(matrices[m])) : "memory");
  }
#endif
}

/// The nearest TF32 number. The tensor cores alone would cut the low bits off.
__device__ inline uint32_t round_to_tf32(float x) {
  uint32_t result;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(result) : "f"(x));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result) : "f"(x));
#endif
  return result;
}

/// `acc += a * b` for a 16 x 8 `a` and an 8 x 8 `b` of TF32.
__device__ inline void mma_m16n8k8(float (&acc)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace fusekit::ptx
