// cp.async: copies from global to shared memory that pass through no register.
#pragma once

#include <cstdint>

namespace fusekit::ptx {

/// Whether other CTAs of the SM will want the same bytes, which then stay in L1.
enum class Reuse { None, WithinSm };

/// Fills 16 aligned bytes of `shared` with the first `bytes`, up to 16, at `global`, and then with zeros.
template <Reuse kReuse = Reuse::None>
__device__ inline void copy_async(void* shared, const void* global, int bytes) {
  const auto target = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  if constexpr (kReuse == Reuse::None) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(global), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(global), "r"(bytes) : "memory");
  }
}

/// Fills 4, 8 or 16 aligned bytes of `shared` from `global` if it `exists`, and otherwise with zeros. Only words of 16
/// bytes can bypass L1.
template <int kBytes>
__device__ inline void copy_word_async(void* shared, const void* global, bool exists) {
  const auto target = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
#define FUSEKIT_COPY_IF(COPY)                                               \
  asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0; " COPY      \
               ".shared.global [%0], [%1], %3, absent; }" ::"r"(target),    \
               "l"(global), "r"(static_cast<uint32_t>(exists)), "n"(kBytes) \
               : "memory")
  if constexpr (kBytes == 16) {
    FUSEKIT_COPY_IF("cp.async.cg");
  } else {
    FUSEKIT_COPY_IF("cp.async.ca");
  }
#undef FUSEKIT_COPY_IF
}

/// `copy_word_async` for 16 bytes that stay in L1. Unless `wanted`, it leaves `shared` as it is, without a branch.
__device__ inline void copy_vector_async_if(bool wanted, void* shared, const void* global, bool exists) {
  asm volatile(
      "{ .reg .pred wanted, absent; setp.ne.u32 wanted, %2, 0; setp.eq.u32 absent, %3, 0;"
      "@wanted cp.async.ca.shared.global [%0], [%1], 16, absent; }" ::"r"(
          static_cast<uint32_t>(__cvta_generic_to_shared(shared))),
      "l"(global), "r"(static_cast<uint32_t>(wanted)), "r"(static_cast<uint32_t>(exists))
      : "memory");
}

/// Waits for this thread's copies. A barrier must follow before another thread reads the copied bytes.
__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace fusekit::ptx
