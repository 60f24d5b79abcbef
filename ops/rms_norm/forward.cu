// y = s * rsqrt(mean(s^2) + eps) * (weight + offset), where s is x or x + residual.
//
// A row's threads (rms_norm/plan.h) hold it in registers, so it is read once. Small batches are bound by latency, so
// all loads are issued before the first is used, and are asked of L2 while the kernel before is still running.
// Rows that are too wide, or not aligned, go through a second kernel that reads them twice and gives the same bits.
#include "rms_norm/row_math.cuh"

namespace fusekit {
namespace {

template <typename T, size_t N>
__device__ Floats<N> add(const Packed<T, N>& x, const Packed<T, N>& residual, bool with_residual) {
  Floats<N> sum = unpack(x);
  if (with_residual) {
#pragma unroll
    for (int i = 0; i < N; ++i) sum[i] += unpack(residual)[i];
  }
  return sum;
}

template <typename W, size_t N>
__device__ Floats<N> normalize(Floats<N> sum, float scale, const Packed<W, N>& weight, float offset) {
#pragma unroll
  for (int i = 0; i < N; ++i) sum[i] = sum[i] * scale * (unpack(weight)[i] + offset);
  return sum;
}

template <typename T, typename W, int kVectors, bool kResidual>
__global__ void __launch_bounds__(NormPlan::kMaxForwardThreads)
    norm_forward_resident(const __grid_constant__ NormForward p, int first_wave) {
  constexpr int N = kVectorLength<T>;
  // With the most vectors, weights are fetched after the sum: there are no registers to hold them until then.
  constexpr bool kEarlyWeights = kVectors < NormPlan::kMaxVectors;
  __shared__ WarpSums<1> scratch;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int width = row < p.rows ? p.width : 0;
  const auto for_each_vector = [&](auto&& body) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const int column = (v * blockDim.x + threadIdx.x) * N;
      if (column < width) body(v, column);
    }
  };
  const Row<T, true> x(p.x, row, width), residual(p.residual, row, width);
  const Row<T, true> y(p.y, row, width), sum(p.sum, row, width);

  if (blockIdx.x < first_wave) {
    for_each_vector([&](int, int column) {
      x.prefetch(column);
      if (kResidual) residual.prefetch(column);
      if (row == 0 && p.weight.data != nullptr) Row<W, true, N>(p.weight, 0, width).prefetch(column);
    });
  }
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Packed<T> xs[kVectors] = {}, residuals[kVectors] = {};
  Packed<W, N> weights[kVectors] = {};
  for_each_vector([&](int v, int column) {
    xs[v] = x.load(column);
    if (kResidual) residuals[v] = residual.load(column);
  });
  if (kEarlyWeights) for_each_vector([&](int v, int column) { weights[v] = load_weight<W, true, N>(p, column); });

  Floats<N> sums[kVectors];
  Floats<1> squares{};
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    sums[v] = add(xs[v], residuals[v], kResidual);
    squares[0] += dot(sums[v], sums[v]);
  }
  if (kResidual) for_each_vector([&](int v, int column) { sum.store(column, sums[v]); });
  sum_over_row(squares, scratch);

  const float scale = inverse_rms(p, squares[0]);
  for_each_vector([&](int v, int column) {
    if (!kEarlyWeights) weights[v] = load_weight<W, true, N>(p, column);
    y.store(column, normalize(sums[v], scale, weights[v], p.weight_offset));
  });
}

template <typename T, typename W>
__global__ void __launch_bounds__(NormPlan::kMaxForwardThreads)
    norm_forward_streaming(const __grid_constant__ NormForward p) {
  constexpr int N = kVectorLength<T>;
  __shared__ WarpSums<1> scratch[2];
  const bool with_residual = p.residual.data != nullptr;
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  int turn = 0;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < p.rows; first += int64_t{gridDim.x} * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t width = row < p.rows ? p.width : 0;
    const Row<T, false> x(p.x, row, width), residual(p.residual, row, width);
    const auto load_sum = [&](int64_t column) {
      return add(x.load(column), with_residual ? residual.load(column) : Packed<T>{}, with_residual);
    };

    Floats<1> squares{};
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const Floats<N> sum = load_sum(column);
      squares[0] += dot(sum, sum);
    }
    sum_over_row(squares, scratch[turn ^= 1]);

    const float scale = inverse_rms(p, squares[0]);
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const Floats<N> sum = load_sum(column);
      const Packed<W, N> weight = load_weight<W, false, N>(p, column);
      if (with_residual) Row<T, false>(p.sum, row, width).store(column, sum);
      Row<T, false>(p.y, row, width).store(column, normalize(sum, scale, weight, p.weight_offset));
    }
  }
}

}  // namespace

void launch_norm_forward(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  with_norm_types(problem, [&](auto type, auto weight_type) {
    using T = decltype(type);
    using W = decltype(weight_type);
    if (plan.vectors == 0) return launch<norm_forward_streaming<T, W>>(launch_shape(plan), stream, problem);
    with_constant<1, 2, 4>(plan.vectors, [&](auto vectors) {
      with_flag(problem.residual.data != nullptr, [&](auto residual) {
        launch<norm_forward_resident<T, W, decltype(vectors)::value, decltype(residual)::value>>(
            launch_shape(plan), stream, problem, plan.first_wave);
      });
    });
  });
}

}  // namespace fusekit
