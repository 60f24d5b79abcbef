// Moves a tile of any strides and alignment between global and shared memory, with all threads of a CTA.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "common/arithmetic.h"
#include "common/ptx/prefetch.cuh"
#include "common/vector.cuh"
#include "cumsum/plan.h"

namespace fusekit::scan {

/// A tile that is one contiguous run moves in 16-byte vectors, however narrow its rows: the copy is shifted to have the
/// run's alignment. Any other tile moves by elements, with neighbouring threads along the smaller stride.
template <typename T>
class Staging {
 public:
  using Element = std::remove_const_t<T>;

  __device__ Staging(void* buffer, T* first, int rows, int columns, int64_t row_stride, int64_t column_stride)
      : global_(first), shared_(static_cast<Element*>(buffer)) {
    one_run_ = row_stride == columns && (column_stride == 1 || columns == 1);
    if (one_run_) shared_ += reinterpret_cast<uintptr_t>(first) % kVectorBytes / sizeof(T);
    transposed_ = !one_run_ && row_stride < column_stride;
    inner_ = transposed_ ? Extent{rows, row_stride} : Extent{columns, column_stride};
    outer_ = transposed_ ? Extent{columns, column_stride} : Extent{rows, row_stride};
  }

  /// An element's address in shared memory.
  __device__ Element* at(int row, int column) const {
    return shared_ + (transposed_ ? column * pitch() + row : row * pitch() + column);
  }

  __device__ int row_step() const { return transposed_ ? 1 : pitch(); }

  /// Asks L2 for the tile. One warp calls this function.
  __device__ void prefetch() const {
    if (!one_run_) return;
    constexpr int kLine = kLineBytes / sizeof(T);
#pragma unroll 1
    for (int i = threadIdx.x % kWarpSize * kLine; i < size(); i += kWarpSize * kLine) ptx::prefetch_l2(global_ + i);
  }

  /// Copies the tile to shared memory. A barrier must follow.
  __device__ void load() const {
    if (one_run_) {
      for_each_in_run([&](int i) { __pipeline_memcpy_async(shared_ + i, global_ + i, kVectorBytes); },
                      [&](int i) { shared_[i] = global_[i]; });
      __pipeline_commit();
      __pipeline_wait_prior(0);
    } else {
      copy_elements([&](int /*staged*/, int64_t offset) { return global_[offset]; },
                    [&](int staged, int64_t /*offset*/, Element value) { shared_[staged] = value; });
    }
  }

  /// Copies the tile to global memory. A barrier must come first.
  __device__ void store() const {
    if (one_run_) {
      for_each_in_run([&](int i) { ptx::store_words<4>(global_ + i, load_packed<kLength>(shared_ + i).words); },
                      [&](int i) { global_[i] = shared_[i]; });
    } else {
      copy_elements([&](int staged, int64_t /*offset*/) { return shared_[staged]; },
                    [&](int /*staged*/, int64_t offset, Element value) { global_[offset] = value; });
    }
  }

 private:
  static constexpr int kLength = kVectorLength<T>;

  struct Extent {
    int size;
    int64_t stride;
  };

  __device__ int size() const { return inner_.size * outer_.size; }

  /// The pitch in shared memory: odd when transposed, so that the columns of a row fall on different banks.
  __device__ int pitch() const { return transposed_ ? inner_.size | 1 : inner_.size; }

  /// Visits the aligned vectors of the run, and then the elements before and after the vectors.
  template <typename OnVector, typename OnElement>
  __device__ void for_each_in_run(OnVector on_vector, OnElement on_element) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int head = min(static_cast<int>(-reinterpret_cast<uintptr_t>(global_) % kVectorBytes / sizeof(T)), size());
    const int tail = size() - ((size() - head) & (kLength - 1));
#pragma unroll 4
    for (int i = head + thread * kLength; i < tail; i += kThreads * kLength) on_vector(i);
    if (const int i = thread < head ? thread : tail + thread - head; i < size()) on_element(i);
  }

  template <typename Read, typename Write>
  __device__ void copy_elements(Read read, Write write) const {
    constexpr int kInFlight = 6;
    const int outer_step = kThreads / inner_.size;
    const int inner_step = kThreads % inner_.size;
    struct Cursor {
      int outer, inner;
    } next{static_cast<int>(threadIdx.x) / inner_.size, static_cast<int>(threadIdx.x) % inner_.size};
    const auto visit = [&](Cursor& cursor, auto body) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (cursor.outer < outer_.size) {
          body(i, cursor.outer * pitch() + cursor.inner, cursor.outer * outer_.stride + cursor.inner * inner_.stride);
        }
        cursor = {cursor.outer + outer_step, cursor.inner + inner_step};
        if (cursor.inner >= inner_.size) cursor = {cursor.outer + 1, cursor.inner - inner_.size};
      }
    };
#pragma unroll 1
    while (next.outer < outer_.size) {
      Element values[kInFlight];
      Cursor again = next;
      visit(next, [&](int i, int staged, int64_t offset) { values[i] = read(staged, offset); });
      visit(again, [&](int i, int staged, int64_t offset) { write(staged, offset, values[i]); });
    }
  }

  T* global_;
  Element* shared_;
  Extent inner_;
  Extent outer_;
  bool one_run_;
  bool transposed_;
};

}  // namespace fusekit::scan
