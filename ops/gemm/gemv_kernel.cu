// Multiplies a few rows of a by a K-major b, on the CUDA cores.
//
// A CTA takes a run of b's columns, and its warps take turns along K. Lanes load single elements, so alignment does not
// matter. That keeps up with DRAM, which gives an SM only about seven 16-bit elements a cycle.
#include "gemm/gemv_kernel.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/ptx/prefetch.cuh"
#include "common/warp_sum.cuh"
#include "gemm/families.h"
#include "gemm/gemv_plan.h"
#include "gemm/run_values.cuh"

namespace fusekit {
namespace {

constexpr int kMostThreads = kMostGemvWarps * kWarpSize;

/// Walks along `kCount` rows of a matrix. In a turn, a lane has `kDepth` elements of each row, a warp's width apart.
/// `left` counts a row's elements from the lane's first.
template <typename T, int kCount, int kDepth>
class RowLoader {
 public:
  /// The last row stands in for those that the matrix lacks.
  __device__ RowLoader(const Matrix& matrix, int64_t row, int column) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) next_[i] = &matrix.at<T>(std::min(row + i, matrix.rows - 1), 0) + column;
  }

  /// The lanes spread evenly over the warp's next turn.
  __device__ void prefetch(int left) const {
    const int offset = threadIdx.x % kWarpSize * (kDepth - 1);
#pragma unroll
    for (const T* first : next_) {
      if (offset < left) ptx::prefetch_l2(first + offset);
    }
  }

  /// Zeros follow a row's end.
  __device__ void load(int left, int step) {
    constexpr auto load_if = sizeof(T) == 4 ? ptx::load_word_if : ptx::load_half_word_if;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int d = 0; d < kDepth; ++d) {
        words_[i][d] = 0;
        load_if(d * kWarpSize < left, next_[i] + d * kWarpSize, words_[i][d]);
      }
      next_[i] += step;
    }
  }

  __device__ float operator()(int i, int d) const {
    return sizeof(T) == 4 ? __uint_as_float(words_[i][d]) : unpack_pair<T>(words_[i][d]).x;
  }

 private:
  const T* next_[kCount];
  uint32_t words_[kCount][kDepth];
};

/// Of two products side by side, each has a threadIdx.y.
template <typename T, typename Family, int kRows>
__global__ void __launch_bounds__(kMostThreads, 1) gemv(const __grid_constant__ GemmProblem p) {
  constexpr int kProducts = Family::kTraits.products_side_by_side();
  constexpr int kDepth = gemv_depth(kRows);
  constexpr int kSums = kRows * kGemvColumns;
  __shared__ float warp_sums[kProducts][kMostGemvWarps / kProducts][kSums];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int64_t column = int64_t{blockIdx.x} * kGemvColumns;
  const int first = warp * kDepth * kWarpSize + lane, step = kDepth * blockDim.x;
  int left = p.k() - first;

  RowLoader<T, kRows, kDepth> a(p.a, 0, first);
  RowLoader<T, kGemvColumns, kDepth> b((threadIdx.y == 0 ? p.b : p.second_b).transposed(), column, first);
  b.prefetch(left);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  Floats<kSums> sums{};
#pragma unroll 1
  for (; left > 0; left -= step) {
    b.load(left, step);
    a.load(left, step);
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) sums[i] = fmaf(a(i / kGemvColumns, d), b(i % kGemvColumns, d), sums[i]);
    }
  }
  const float sum = sum_over_warp(sums);
  if (lane < kSums) warp_sums[threadIdx.y][warp][lane] = sum;
  __syncthreads();

  // A thread finishes each sum.
  const int row = threadIdx.x / kGemvColumns;
  const int64_t own_column = column + threadIdx.x % kGemvColumns;
  if (threadIdx.y > 0 || row >= p.m() || own_column >= p.b.columns) return;
  const auto product = [&](int which) {
    float total = 0;
    for (int w = 0; w < blockDim.x / kWarpSize; ++w) total += warp_sums[which][w][threadIdx.x];
    return RunValues<T, 1>(p, {row, own_column, p.m()}, {total});
  };
  RunValues values = product(0);
  if constexpr (kProducts == 1) {
    Family::apply(values);
  } else {
    RunValues others = product(1);
    Family::apply(values, others);
  }
  values.keep(Output<0>{});
}

template <typename T, typename Family>
void launch_family(const GemmProblem& problem, const Stream& stream) {
  if constexpr (has_gemv(Family::kTraits) && !(Family::kTraits.hopper_only && std::is_same_v<T, float>)) {
    const LaunchShape shape{
        dim3(ceil_div(problem.b.columns, kGemvColumns)),
        dim3(gemv_warps(problem, stream.device.sm_count) * kWarpSize, Family::kTraits.products_side_by_side())};
    with_constant<1, 2, 4, kMostGemvRows>(ceil_pow2(static_cast<int>(problem.m())), [&](auto rows) {
      launch<gemv<T, Family, decltype(rows)::value>>(shape, stream, problem);
    });
  } else {
    check_cuda(cudaErrorInvalidValue);
  }
}

}  // namespace

void launch_gemv(const GemmProblem& problem, const Stream& stream) {
  with_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) { launch_family<decltype(type), decltype(family)>(problem, stream); });
  });
}

}  // namespace fusekit
