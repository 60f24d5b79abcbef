// The fallback's epilogue, and the transposing copy that a TF32 weight gradient needs.
#include "gemm/helper_kernels.h"

#include <algorithm>

#include "activation/formulas.cuh"
#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/ptx/prefetch.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;

template <typename T>
__device__ T& element(const Matrix& matrix, int64_t row, int64_t column) {
  return static_cast<T*>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
}

/// Single-element accesses, since the fallback is mostly for layouts that allow no wider ones. A thread has
/// kPerThread of them in flight, and the warp's are adjacent.
template <typename T>
__global__ void __launch_bounds__(kThreads) epilogue(const float* sums, const __grid_constant__ GemmProblem p) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x * kPerThread + threadIdx.x;
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < p.m(); row += gridDim.y * blockDim.y) {
    const auto for_each_column = [&](auto&& body) {
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        if (first + i * blockDim.x < p.n()) body(i, first + i * blockDim.x);
      }
    };
    Floats<kPerThread> values{};
    for_each_column([&](int i, int64_t column) {
      values[i] = sums[row * p.n() + column];
      if (p.addend.data != nullptr) values[i] += static_cast<float>(element<T>(p.addend, row, column));
    });
    if (p.preactivation.data != nullptr) {
      for_each_column([&](int i, int64_t column) { element<T>(p.preactivation, row, column) = values[i]; });
    }
    activate<kAccuracyFor<T>>(p.activation, values);
    for_each_column([&](int i, int64_t column) { element<T>(p.out, row, column) = values[i]; });
  }
}

constexpr int kRelayoutTile = 64;
constexpr unsigned kRelayoutsPerSm = kThreadsPerSm / kThreads;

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
      if (row + r < source.rows) ptx::prefetch_l2(&element<float>(source, row + r, column));
    }
  }
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();
  if (row >= source.rows) return;

  Floats<4> square[4] = {};
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    if (row + r >= source.rows) break;
    if (column + 4 <= source.columns) {
      square[r] = unpack(load_packed<4>(&element<float>(source, row + r, column)));
    } else {
#pragma unroll
      for (int c = 0; c < 4; ++c)
        square[r][c] = column + c < source.columns ? element<float>(source, row + r, column + c) : 0;
    }
  }
#pragma unroll
  for (int c = 0; c < 4; ++c) {
    const Floats<4> turned{square[0][c], square[1][c], square[2][c], square[3][c]};
    if (column + c < source.columns) store_packed(&element<float>(target, row, column + c), pack<float>(turned));
  }
}

}  // namespace

void launch_epilogue(const float* sums, const GemmProblem& problem, const Stream& stream) {
  const int lanes = ceil_pow2(static_cast<int>(std::min<int64_t>(ceil_div(problem.n(), kPerThread), kThreads)));
  const int height = kThreads / lanes;
  const dim3 grid(ceil_div(problem.n(), lanes * kPerThread), std::min<int64_t>(ceil_div(problem.m(), height), 65535));
  with_type(problem.dtype, [&](auto type) {
    launch<epilogue<decltype(type)>>({grid, dim3(lanes, height)}, stream, sums, problem);
  });
}

void launch_relayout(const Matrix& source, const Matrix& target, const Stream& stream) {
  const auto across = static_cast<unsigned>(ceil_div(source.columns, kRelayoutTile));
  const auto down = static_cast<unsigned>(ceil_div(source.rows, kRelayoutTile));
  launch<relayout>({across * down, kThreads}, stream, source, target, across, kRelayoutsPerSm * stream.device.sm_count);
}

}  // namespace fusekit
