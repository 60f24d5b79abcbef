// A thread's run of N consecutive elements at any element-aligned address in global memory, moved straight from and to
// registers.
//
// A load takes 32-bit words, whose stride L1 absorbs. A store takes the widest pieces that the address allows, as each
// store instruction costs L2 a write for every sector. No byte after a run is read, and no byte outside it is written.
#pragma once

#include "common/vector.cuh"

namespace fusekit {

/// The bytes from the last 16-byte boundary to `address`.
__device__ inline int misalignment(const void* address) { return reinterpret_cast<uintptr_t>(address) % kVectorBytes; }

/// A run as its loads deliver it. Shifting the words into place waits for the loads, so it is left to the run's user.
template <typename T, size_t N = kVectorLength<T>>
struct LoadedRun {
  Packed<T, N> covering;  ///< the whole words from the run's address, rounded down

  // For 16-bit elements.
  uint32_t last = 0;  ///< a last element that fills only half of its word
  int skipped = 0;    ///< 1 if the first word begins with the element before the run
  int end = 0;        ///< the elements from the first word to the run's end

  __device__ operator Packed<T, N>() const {
    if constexpr (sizeof(T) == 4) {
      return covering;
    } else {
      constexpr int kWords = Packed<T, N>::kWords;
      const auto word = [&](int i) { return end == 2 * i + 1 ? last : i < kWords ? covering.words[i] : 0; };
      Packed<T, N> run;
#pragma unroll
      for (int i = 0; i < kWords; ++i) run.words[i] = __funnelshift_r(word(i), word(i + 1), 16 * skipped);
      return run;
    }
  }
};

template <typename T, size_t N>
__device__ inline Floats<N> unpack(const LoadedRun<T, N>& run) {
  return unpack<T, N>(static_cast<Packed<T, N>>(run));
}

/// The first `count` elements at `source`, and then zeros; `count` may be negative or over N. There is no branch, so
/// many runs can be in flight.
template <size_t N, typename T>
__device__ inline LoadedRun<T, N> load_run(const T* source, int count) {
  constexpr int kPerWord = 4 / sizeof(T);
  LoadedRun<T, N> run{};
  run.skipped = sizeof(T) == 2 ? misalignment(source) / 2 % 2 : 0;
  run.end = count > 0 ? run.skipped + min(count, static_cast<int>(N)) : 0;
  const T* const first = source - run.skipped;
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; ++i) {
    ptx::load_word_if((i + 1) * kPerWord <= run.end, first + i * kPerWord, run.covering.words[i]);
  }
  if (sizeof(T) == 2) ptx::load_half_word_if((run.end & 1) != 0, first + run.end - 1, run.last);
  return run;
}

/// Stores all N elements.
template <typename T, size_t N>
__device__ inline void store_run(T* target, const Packed<T, N>& run) {
  const int offset = misalignment(target);
#pragma unroll
  for (int i = 0; i < Packed<T, N>::kWords; i += 4) {
    char* const bytes = reinterpret_cast<char*>(target) + 4 * i;
    const uint32_t* const words = run.words + i;
    if (offset == 0) {
      ptx::store_words<4>(bytes, words);
    } else if (offset == 8) {
      ptx::store_words<2>(bytes, words);
      ptx::store_words<2>(bytes + 8, words + 2);
    } else if (sizeof(T) == 4 || offset % 4 == 0) {
      ptx::store_words<1>(bytes, words);
      ptx::store_words<2>(bytes + 4, words + 1);
      ptx::store_words<1>(bytes + 12, words + 3);
    } else {
      uint32_t inner[3];
#pragma unroll
      for (int j = 0; j < 3; ++j) inner[j] = __funnelshift_r(words[j], words[j + 1], 16);
      ptx::store_half_word_if(true, bytes, words[0]);
      if (offset % 8 == 2) {
        ptx::store_words<1>(bytes + 2, inner);
        ptx::store_words<2>(bytes + 6, inner + 1);
      } else {
        ptx::store_words<2>(bytes + 2, inner);
        ptx::store_words<1>(bytes + 10, inner + 2);
      }
      ptx::store_half_word_if(true, bytes + 14, words[3] >> 16);
    }
  }
}

}  // namespace fusekit
