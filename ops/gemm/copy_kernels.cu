// The copies that give an operand a layout which the Hopper kernels can take.
#include "gemm/copy_kernels.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/ptx/prefetch.cuh"
#include "common/unaligned.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;
constexpr unsigned kCtasPerSm = kThreadsPerSm / kThreads;

/// A CTA's share of a PaddedCopy is `kPerThread * kThreads` consecutive vectors of the target, whatever its width.
struct CopyCtas {
  PaddedCopy copy;
  unsigned row_vectors;
  unsigned count;

  explicit CopyCtas(const PaddedCopy& work, DType dtype)
      : copy(work),
        row_vectors(static_cast<unsigned>(std::max<int64_t>(ceil_div(work.target.columns, vector_length(dtype)), 1))),
        count(static_cast<unsigned>(ceil_div(work.target.rows * row_vectors, kPerThread * kThreads))) {}
};

/// Each vector of the target comes from the two aligned vectors around its source, through the thread's own shared
/// memory.
template <typename T>
__global__ void __launch_bounds__(kThreads, 4)
    padded_copies(const __grid_constant__ CopyCtas one, const __grid_constant__ CopyCtas other, unsigned first_wave) {
  constexpr int N = kVectorLength<T>;
  __shared__ alignas(kVectorBytes) char covers[kPerThread][kThreads][2 * kVectorBytes];
  const CopyCtas& ctas = blockIdx.x < one.count ? one : other;
  const Matrix& source = ctas.copy.source;
  const Matrix& target = ctas.copy.target;
  const int64_t first = int64_t{blockIdx.x - (blockIdx.x < one.count ? 0 : one.count)} * kPerThread * kThreads;
  const int64_t first_row = first / ctas.row_vectors;
  const char* runs[kPerThread];
  T* targets[kPerThread];
  int counts[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const unsigned vector = first - first_row * ctas.row_vectors + i * kThreads + threadIdx.x;
    const int64_t row = first_row + vector / ctas.row_vectors;
    const int column = vector % ctas.row_vectors * N;
    runs[i] = reinterpret_cast<const char*>(&source.at<T>(row, column));
    targets[i] = &target.at<T>(row, column);
    counts[i] = row < target.rows ? min(static_cast<int>(target.columns) - column, N) : 0;
    if (blockIdx.x < first_wave && counts[i] > 0) ptx::prefetch_l2(runs[i]);
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const bool contiguous = source.column_stride == 1;
  const char* const end = reinterpret_cast<const char*>(&source.at<T>(source.rows - 1, source.columns));
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    char* const cover = covers[i][threadIdx.x];
    if (contiguous && counts[i] > 0) {
      copy_covering_vector<ptx::Reuse::WithinSm>(cover, runs[i], counts[i] * sizeof(T), 0, end);
      copy_covering_vector<ptx::Reuse::WithinSm>(cover, runs[i], counts[i] * sizeof(T), kVectorBytes, end);
    } else if (!contiguous) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        reinterpret_cast<T*>(cover)[j] =
            j < counts[i] ? reinterpret_cast<const T*>(runs[i])[j * source.column_stride] : T{};
      }
    }
  }
  ptx::wait_for_copies();
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (counts[i] == 0) continue;
    store_packed(targets[i], load_shifted<T, N>(covers[i][threadIdx.x], contiguous ? misalignment(runs[i]) : 0));
  }
}

constexpr int kRelayoutTile = 64;

/// A thread turns a 4 x 4 square in its registers, so that loads and stores are both 16 bytes wide. The target's
/// columns are padded to whole vectors; the source's last vector may not be whole.
__global__ void __launch_bounds__(kThreads)
    relayout(const Matrix source, const Matrix target, unsigned tiles_across, unsigned first_wave) {
  const int warp = threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const int64_t row = int64_t{blockIdx.x / tiles_across} * kRelayoutTile + (warp / 4 * 8 + lane / 4) * 4;
  const int64_t column = int64_t{blockIdx.x % tiles_across} * kRelayoutTile + (warp % 4 * 4 + lane % 4) * 4;
  if (blockIdx.x < first_wave && column < source.columns) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      if (row + r < source.rows) ptx::prefetch_l2(&source.at<float>(row + r, column));
    }
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  if (row >= source.rows) return;

  Floats<4> square[4] = {};
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    if (row + r >= source.rows) break;
    if (column + 4 <= source.columns) {
      square[r] = unpack(load_packed<4>(&source.at<float>(row + r, column)));
    } else {
#pragma unroll
      for (int c = 0; c < 4; ++c)
        square[r][c] = column + c < source.columns ? source.at<float>(row + r, column + c) : 0;
    }
  }
#pragma unroll
  for (int c = 0; c < 4; ++c) {
    const Floats<4> turned{square[0][c], square[1][c], square[2][c], square[3][c]};
    if (column + c < source.columns) store_packed(&target.at<float>(row, column + c), pack<float>(turned));
  }
}

}  // namespace

void launch_padded_copies(const PaddedCopy& one, const PaddedCopy& other, DType dtype, const Stream& stream) {
  const CopyCtas first(one, dtype);
  const CopyCtas second(other, dtype);
  const LaunchShape shape{first.count + second.count, kThreads};
  const unsigned first_wave = kCtasPerSm / 2 * stream.device.sm_count;
  dtype == DType::Float ? launch<padded_copies<float>>(shape, stream, first, second, first_wave)
                        : launch<padded_copies<__half>>(shape, stream, first, second, first_wave);
}

void launch_relayout(const Matrix& source, const Matrix& target, const Stream& stream) {
  const auto across = static_cast<unsigned>(ceil_div(source.columns, kRelayoutTile));
  const auto down = static_cast<unsigned>(ceil_div(source.rows, kRelayoutTile));
  launch<relayout>({across * down, kThreads}, stream, source, target, across, kCtasPerSm * stream.device.sm_count);
}

}  // namespace fusekit
