// Runs of elements that start at any address, moved through shared memory in aligned 16-byte accesses.
//
// The aligned vectors that cover a run go to shared memory by cp.async, which reads nothing past the run's end. A
// thread then takes any N consecutive elements from shared memory, by shifting the words of the covering vectors.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/runs.cuh"

namespace fusekit {

/// Copies the vector at byte `offset` of those that cover the `bytes` at `run`, to the same offset from `target`. What
/// lies past the run becomes zeros. `storage_end` is the end of the memory that holds the run.
template <ptx::Reuse kReuse>
__device__ inline void copy_covering_vector(char* target, const char* run, int bytes, int offset,
                                            const char* storage_end) {
  const int wanted = max(min(misalignment(run) + bytes - offset, kVectorBytes), 0);
  const char* const source = run - misalignment(run) + (wanted > 0 ? offset : 0);
  if (source + kVectorBytes <= storage_end) return ptx::copy_async<kReuse>(target + offset, source, wanted);
    // compute-sanitizer takes a cp.async for a read of the whole vector, however few bytes are wanted.
#pragma unroll 1
  for (int byte = 0; byte < kVectorBytes; byte += sizeof(uint16_t)) {
    *reinterpret_cast<uint16_t*>(target + offset + byte) =
        byte < wanted ? *reinterpret_cast<const uint16_t*>(source + byte) : 0;
  }
}

/// The N elements from byte `offset % 16` of `covering` on.
template <size_t N, typename T>
__device__ inline Packed<T, N> shifted(Packed<T, N + kVectorLength<T>> covering, int offset) {
  // Registers cannot be indexed, so whole words move by selects: by two, and then by one.
#pragma unroll
  for (int distance = 2; distance > 0; --distance) {
#pragma unroll
    for (int i = 0; i + distance < covering.kWords; ++i) {
      const uint32_t near = covering.words[i];
      const uint32_t far = covering.words[i + distance];
      covering.words[i] = (offset & 4 * distance) != 0 ? far : near;
    }
  }
  Packed<T, N> run;
#pragma unroll
  for (int i = 0; i < run.kWords; ++i) {
    run.words[i] = sizeof(T) == 4 ? covering.words[i]
                                  : __funnelshift_r(covering.words[i], covering.words[i + 1], 8 * offset);  // modulo 32
  }
  return run;
}

/// The N elements at byte `offset`, which may be negative, from the aligned `base` in shared memory.
template <typename T, size_t N>
__device__ inline Packed<T, N> load_shifted(const char* base, int offset) {
  const T* const aligned = reinterpret_cast<const T*>(base + (offset & -kVectorBytes));
  if (offset % kVectorBytes == 0) return load_packed<N>(aligned);
  return shifted<N>(load_packed<N + kVectorLength<T>>(aligned), offset);
}

}  // namespace fusekit
