// A segment's records, as a CTA of rows reads them: some vectors whole, and of the others only its own rows.
#pragma once

#include "common/ptx/copy_async.cuh"
#include "common/ptx/prefetch.cuh"
#include "rwkv7/recurrent/line.cuh"

namespace fusekit::rwkv7::recurrent {

/// Each record is read several times. So what the CTA reads goes to shared memory, if every GPU has room for it, and
/// otherwise to L1.
template <int kSize>
class RowRecords {
  using L = Line<kSize>;
  static constexpr bool kStaged = kSize <= 128;

  static constexpr bool is_read_whole(int vector) { return vector == kValue || vector >= kDy; }

  /// Where a vector starts in a record, as the CTA holds it.
  static constexpr int start_of(int vector) {
    if (!kStaged) return floats_before(static_cast<Vector>(vector), kSize);
    const int whole = (vector > kValue ? 1 : 0) + std::max(vector - kDy, 0);
    return whole * kSize + (vector - whole) * L::kPerCta;
  }

  static constexpr int kPitch = start_of(kDu + 1);

 public:
  static constexpr int kSharedBytes = kStaged ? kSegmentLength * kPitch * sizeof(float) : 0;

  /// One token, as a row of the state sees it.
  struct Token {
    const float* record;
    int row;

    __device__ float own(Vector vector) const { return record[start_of(vector) + row]; }
    __device__ typename L::Part whole(Vector vector) const { return L::load(record + start_of(vector)); }
  };

  /// Starts to fetch `length` records. The whole CTA calls, and then `wait`.
  __device__ RowRecords(const float* records, int length, int row, float* shared)
      : records_(kStaged ? shared : records), length_(length), row_(kStaged ? row % L::kPerCta : row) {
    constexpr int kStep = (kStaged ? 1 : 2) * kVectorLength<float>;  // a prefetch brings a sector
    const int first_row = row / L::kPerCta * L::kPerCta;
#pragma unroll
    for (int vector = 0; vector <= kDu; ++vector) {
      const int width = is_read_whole(vector) ? kSize : L::kPerCta;
      const float* const first =
          records + floats_before(static_cast<Vector>(vector), kSize) + (is_read_whole(vector) ? 0 : first_row);
#pragma unroll 1
      for (unsigned i = threadIdx.x * kStep; i < length * width; i += L::kThreads * kStep) {
        const float* const source = first + i / width * (floats_before(kDu, kSize) + kSize) + i % width;
        kStaged ? ptx::copy_async(shared + i / width * kPitch + start_of(vector) + i % width, source, kVectorBytes)
                : ptx::prefetch_l1(source);
      }
    }
  }

  __device__ void wait() const {
    if (!kStaged) return;
    ptx::wait_for_copies();
    __syncthreads();
  }

  /// Past the segment's end, the last token repeats.
  __device__ Token operator[](int token) const { return {records_ + min(token, length_ - 1) * kPitch, row_}; }

 private:
  const float* const records_;
  const int length_;
  const int row_;
};

}  // namespace fusekit::rwkv7::recurrent
