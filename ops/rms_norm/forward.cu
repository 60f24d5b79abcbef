// y = s * rsqrt(mean(s^2) + eps) * (weight + offset), where s is x or x + residual.
//
// A row's threads (rms_norm/plan.h) hold it in registers, so they read it once. Small batches are bound by latency, so
// all loads are issued before the first is used, and are asked of L2 while the kernel before is still running. Large
// ones keep DRAM busy by asking for later rows.
//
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

__device__ float row_scale(float sum_of_squares, float inverse_width, float eps) {
  return rsqrtf(fmaf(sum_of_squares, inverse_width, eps));
}

/// What the resident kernel needs of a NormForward and its plan, in two lines of the constant cache: a small batch
/// waits for each miss in turn.
struct ResidentForward {
  enum Operand { kX, kResidual, kY, kSum, kOperands };

  void* data[kOperands];
  int64_t stride[kOperands];
  const void* weight;
  float* scales;
  int rows, width;
  float inverse_width, eps, weight_offset;
  int first_wave, rows_ahead, slices;
  bool evenly_spaced, releases_at_once;
};

/// A thread that loads one vector, or two of 16 bits, can do with 32 registers, which lets an SM hold all of its 2048
/// threads.
template <typename T, typename W, int kVectors, bool kResidual>
constexpr int kResidentBlocks = (kResidual ? 2 : 1) * kVectors <= (sizeof(T) + sizeof(W) == 4 ? 2 : 1) ? 2 : 1;

template <typename T, typename W, int kVectors, bool kResidual>
__global__ void __launch_bounds__(NormPlan::kMaxThreads, kResidentBlocks<T, W, kVectors, kResidual>)
    norm_forward_resident(const __grid_constant__ ResidentForward p, const __grid_constant__ NormForward whole) {
  constexpr int N = kVectorLength<T>;
  // Otherwise there are no registers to hold the weights until the sum is known.
  constexpr bool kEarlyWeights = kVectors < NormPlan::kMaxVectors || (!kResidual && sizeof(W) == sizeof(T));
  if (p.releases_at_once) ptx::let_next_kernel_start();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int width = row < p.rows ? p.width : 0;
  int64_t offsets[p.kOperands];
#pragma unroll
  for (int i = 0; i < p.kOperands; ++i) offsets[i] = row * p.stride[i];
  if (!p.evenly_spaced) {
    const Rows* const operands[] = {&whole.x, &whole.residual, &whole.y, &whole.sum};
#pragma unroll
    for (int i = 0; i < p.kOperands; ++i) offsets[i] = row_offset(*operands[i], row);
  }
  const int first = threadIdx.x * N;
  const int step = blockDim.x * N;
  const auto start = [&](int operand) {
    return computed_now(static_cast<T*>(p.data[operand]) + offsets[operand] + first);
  };
  const T *const x = start(p.kX), *const residual = kResidual ? start(p.kResidual) : nullptr;
  T *const y = start(p.kY), *const sum = kResidual ? start(p.kSum) : nullptr;
  const W* const weight = computed_now(static_cast<const W*>(p.weight) + first);

  // The blocks that share a row each read all of it, and finish every `slices`-th run of a warp's vectors.
  enum Duty { kRead = 1, kFinish = 2, kWeigh = 4, kDuties = 3 };
  unsigned duties = 0;
  for_each_vector<T, kVectors>([&](int v, unsigned column) {
    const bool own = (column / (N * kWarpSize) & (p.slices - 1)) == blockIdx.y;
    if (column < width) duties |= (kRead | (own ? kFinish | (p.weight != nullptr ? kWeigh : 0) : 0)) << v * kDuties;
  });
  duties = computed_now(duties);
  const auto has = [&](Duty duty, int v) { return (duties >> v * kDuties & duty) != 0; };
  const QuickRowSum<kVectors> sum_over_row;

  if (blockIdx.x < p.first_wave) {
    for_each_vector<T, kVectors>([&](int v, int) {
      if (has(kFinish, v)) ptx::prefetch_l2(x + v * step);
      if (kResidual && has(kFinish, v)) ptx::prefetch_l2(residual + v * step);
      if (row == 0 && has(kWeigh, v)) ptx::prefetch_l2(weight + v * step);
    });
  }
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Packed<T> xs[kVectors], residuals[kVectors] = {};
  Packed<W, N> weights[kVectors];
  const auto load_weights = [&](int v, int) { weights[v] = load_packed_if<N>(has(kWeigh, v), weight + v * step); };
  for_each_vector<T, kVectors>([&](int v, int) {
    xs[v] = load_packed_if<N>(has(kRead, v), x + v * step);
    if (kResidual) residuals[v] = load_packed_if<N>(has(kRead, v), residual + v * step);
  });
  if (kEarlyWeights) for_each_vector<T, kVectors>(load_weights);
  if (kVectors > 1 && threadIdx.x == 0 && p.rows_ahead > 0 && row + p.rows_ahead < p.rows) {
    ptx::prefetch_l2(x + p.rows_ahead * p.stride[p.kX], p.width * sizeof(T));
    if (kResidual) ptx::prefetch_l2(residual + p.rows_ahead * p.stride[p.kResidual], p.width * sizeof(T));
  }
  __syncwarp();  // or ptxas holds the weights' loads back until x has arrived

  Floats<N> sums[kVectors];
  Floats<kVectors> squares;
  for_each_vector<T, kVectors>([&](int v, int) {
    sums[v] = add(xs[v], residuals[v], kResidual);
    squares[v] = dot(sums[v], sums[v]);
    if (kResidual && has(kFinish, v)) store_packed(sum + v * step, pack<T>(sums[v]));
  });
  const float scale = row_scale(sum_over_row(squares), p.inverse_width, p.eps);

  for_each_vector<T, kVectors>([&](int v, int column) {
    if (!kEarlyWeights) load_weights(v, column);
    if (!kResidual) sums[v] = unpack(kept_packed(xs[v]));
    if (has(kFinish, v)) store_packed(y + v * step, pack<T>(normalize(sums[v], scale, weights[v], p.weight_offset)));
  });
  if (p.scales != nullptr && threadIdx.x == 0 && has(kFinish, 0)) p.scales[row] = scale;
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
    const float squares = sum_over_streamed_row<N>(p.width, scratch[turn ^= 1], [&](int64_t column) {
      const Floats<N> sum = load_sum(column);
      return dot(sum, sum);
    });
    const float scale = row_scale(squares, p.inverse_width, p.eps);
    if (p.scales != nullptr && threadIdx.x == 0 && row < p.rows) p.scales[row] = scale;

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

ResidentForward condense(const NormForward& p, const NormPlan& plan) {
  return {{p.x.data, p.residual.data, p.y.data, p.sum.data},
          {p.x.inner_stride, p.residual.inner_stride, p.y.inner_stride, p.sum.inner_stride},
          p.weight.data,
          p.scales,
          static_cast<int>(p.rows),
          static_cast<int>(p.width),
          p.inverse_width,
          p.eps,
          p.weight_offset,
          plan.first_wave,
          plan.rows_ahead,
          plan.slices,
          (p.x.inner_size | p.residual.inner_size | p.y.inner_size | p.sum.inner_size) == 0,
          plan.releases_at_once};
}

}  // namespace

void launch_norm_forward(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  const LaunchShape shape{dim3(plan.blocks, plan.slices), dim3(plan.threads, plan.height)};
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
          launch<norm_forward_resident<T, W, kVectors, kResidual>>(shape, stream, condense(problem, plan), problem);
        } else {
          check_cuda(cudaErrorInvalidValue);
        }
      });
    });
  });
}

}  // namespace fusekit
