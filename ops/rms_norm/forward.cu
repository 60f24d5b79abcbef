// y = s * rsqrt(mean(s^2) + eps) * (weight + offset), where s is x or x + residual.
//
// A row's threads (rms_norm/plan.h) hold it in registers, so it is read once. Small batches are bound by latency, so
// all loads are issued before the first is used, and are asked of L2 while the kernel before is still running.
// Rows that are too wide, or not aligned, go through a second kernel that reads them twice and gives the same bits.
#include "rms_norm/norm_types.cuh"
#include "rms_norm/row_sum.cuh"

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

/// Also records the scale, if a backward will need it.
__device__ float row_scale(const NormForward& p, int64_t row, float sum_of_squares) {
  const float scale = rsqrtf(fmaf(sum_of_squares, p.inverse_width, p.eps));
  if (p.scales != nullptr && threadIdx.x == 0 && row < p.rows) p.scales[row] = scale;
  return scale;
}

template <typename T, typename W, int kVectors, bool kResidual>
__global__ void __launch_bounds__(NormPlan::kMaxThreads)
    norm_forward_resident(const __grid_constant__ NormForward p, int first_wave) {
  constexpr int N = kVectorLength<T>;
  // Otherwise there are no registers to hold the weights until the sum is known.
  constexpr bool kEarlyWeights = kVectors < NormPlan::kMaxVectors || (!kResidual && sizeof(W) == sizeof(T));
  __shared__ ChunkSums scratch;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int width = row < p.rows ? p.width : 0;
  const ResidentRow<T> x(p.x, row, width), residual(p.residual, row, width), y(p.y, row, width), sum(p.sum, row, width);
  const ResidentRow<T, W> weight(p.weight, 0, width);

  if (blockIdx.x < first_wave) {
    for_each_vector<T, kVectors>([&](int, int column) {
      x.prefetch(column);
      if (kResidual) residual.prefetch(column);
      if (row == 0) weight.prefetch(column);
    });
  }
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Packed<T> xs[kVectors], residuals[kVectors] = {};
  Packed<W, N> weights[kVectors];
  for_each_vector<T, kVectors>([&](int v, int column) {
    xs[v] = x.load(column);
    if (kResidual) residuals[v] = residual.load(column);
  });
  if (kEarlyWeights) for_each_vector<T, kVectors>([&](int v, int column) { weights[v] = weight.load(column); });

  Floats<N> sums[kVectors];
  Floats<kVectors> squares;
  for_each_vector<T, kVectors>([&](int v, int column) {
    sums[v] = add(xs[v], residuals[v], kResidual);
    squares[v] = dot(sums[v], sums[v]);
    if (kResidual) sum.store(column, sums[v]);
  });
  const float scale = row_scale(p, row, sum_over_row(squares, scratch));

  for_each_vector<T, kVectors>([&](int v, int column) {
    if (!kEarlyWeights) weights[v] = weight.load(column);
    if (!kResidual) sums[v] = unpack(kept_packed(xs[v]));
    y.store(column, normalize(sums[v], scale, weights[v], p.weight_offset));
  });
}

template <typename T, typename W>
__global__ void __launch_bounds__(NormPlan::kStreamingThreads, 1)
    norm_forward_streaming(const __grid_constant__ NormForward p) {
  constexpr int N = kVectorLength<T>;
  __shared__ ChunkSums scratch[2];
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  int turn = 0;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < p.rows; first += int64_t{gridDim.x} * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t width = row < p.rows ? p.width : 0;
    const StreamedRow<T> x(p.x, row, width), residual(p.residual, row, width);
    const auto load_sum = [&](int64_t column) {
      return add(x.load(column), residual.load(column), p.residual.data != nullptr);
    };
    const float scale = row_scale(p, row, sum_over_streamed_row<N>(p.width, scratch[turn ^= 1], [&](int64_t column) {
                                    const Floats<N> sum = load_sum(column);
                                    return dot(sum, sum);
                                  }));

    const StreamedRow<T> y(p.y, row, width), sum(p.sum, row, width);
    const StreamedRow<T, W> weight(p.weight, 0, width);
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const Packed<W, N> weights = weight.load(column);
      const Floats<N> values = load_sum(column);
      sum.store(column, values);
      y.store(column, normalize(values, scale, weights, p.weight_offset));
    }
  }
}

}  // namespace

void launch_norm_forward(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  const LaunchShape shape{dim3(plan.blocks), dim3(plan.threads, plan.height)};
  with_norm_types(problem, [&](auto type, auto weight_type) {
    using T = decltype(type);
    using W = decltype(weight_type);
    if (plan.vectors == 0) return launch<norm_forward_streaming<T, W>>(shape, stream, problem);
    with_constant<1, 2, 4>(plan.vectors, [&](auto vectors) {
      with_flag(problem.residual.data != nullptr, [&](auto residual) {
        constexpr int kVectors = decltype(vectors)::value;
        constexpr bool kResidual = decltype(residual)::value;
        if constexpr (!kResidual ||
                      kVectors * kVectorLength<T> * NormPlan::kMaxThreads <= NormPlan::kMaxResidualWidth) {
          launch<norm_forward_resident<T, W, kVectors, kResidual>>(shape, stream, problem, plan.first_wave);
        } else {
          check_cuda(cudaErrorInvalidValue);
        }
      });
    });
  });
}

}  // namespace fusekit
