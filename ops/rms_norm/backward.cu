// The norms' backward kernels; backward_math.cuh has the formulas.
//
// Large batches are bound by bandwidth, and take the persistent kernel, which reads each element once. Small ones are
// bound by latency, and take a single launch in which some blocks compute dx by rows, and others dweight by columns.
// That launch also serves when only one gradient is wanted, and for rows that are too wide or not aligned.
#include "rms_norm/backward_math.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = NormBackwardPlan::kMaxThreads;

/// The sums of dweight leave no registers for a second row, so the next one is prefetched into L2 instead.
template <typename T, typename W, int kVectors>
__global__ void __launch_bounds__(kThreads, 1) norm_backward_persistent(const __grid_constant__ NormBackward p) {
  using Work = ResidentBackward<T, W, kVectors>;
  __shared__ ChunkSums scratch[2];
  const int64_t step = int64_t{gridDim.x} * blockDim.y;
  Work(p, int64_t{blockIdx.x} * blockDim.y + threadIdx.y).prefetch();
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Floats<kVectorLength<T>> dweight[kVectors] = {};
  int turn = 0;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < p.rows; first += step) {
    Work work(p, first + threadIdx.y);
    work.load();
    Work(p, first + step + threadIdx.y).prefetch();
    work.store_dx(scratch[turn ^= 1],
                  [&](int v, int, const NormPiece<T>& piece, float scale) { piece.add_dweight(dweight[v], scale); });
  }
  for_each_vector<T, kVectors>([&](int v, int column) {
    if (blockDim.y > 1) {
      __syncthreads();
      store_column_sums<kThreads>(p.dweight, blockIdx.x, v * blockDim.x * kVectorLength<T>, blockDim.x, dweight[v]);
    } else if (column < p.width) {
      store_sums(p.dweight, blockIdx.x, column, dweight[v]);
    }
  });
}

template <typename T, bool kVectorized>
__device__ void sum_dweight_strip(const NormBackward& p, const NormBackwardPlan& plan) {
  constexpr int N = kVectorLength<T>;
  constexpr int kInFlight = kVectorized ? 4 : 1;
  const int shift = __ffs(plan.lanes) - 1;
  const int height = blockDim.x * blockDim.y >> shift;
  const int part = plan.parts > 1 ? blockIdx.x / plan.strips : 0;
  const int64_t first_column = int64_t{blockIdx.x - part * plan.strips} * plan.lanes * N;
  const int64_t column = first_column + (thread_in_block() & (plan.lanes - 1)) * N;
  const int64_t step = int64_t{plan.parts} * height;
  const auto load = [&](const Rows& operand, int64_t row) {
    using Line = Row<T, kVectorized>;
    const int64_t width = row < p.rows ? p.width : 0;
    // The plan sends uneven rows to the other form.
    return (kVectorized ? Line::evenly_spaced(operand, row, width) : Line(operand, row, width)).load(column);
  };
  int64_t row = int64_t{part} * height + (thread_in_block() >> shift);
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Floats<N> dweight{};
#pragma unroll 1
  for (; row < p.rows; row += kInFlight * step) {
    NormPiece<T> pieces[kInFlight];
    float scales[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      pieces[i] = {load(p.x, row + i * step), load(p.dy, row + i * step)};
      scales[i] = saved_scale(p, row + i * step);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) pieces[i].add_dweight(dweight, scales[i]);
  }
  store_column_sums<kThreads>(p.dweight, part, first_column, plan.lanes, dweight);
}

template <typename T, typename W>
__device__ void stream_dx(const NormBackward& p, int block, int blocks) {
  constexpr int N = kVectorLength<T>;
  __shared__ ChunkSums scratch[2];
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  int turn = 0;
  for (int64_t first = int64_t{block} * blockDim.y; first < p.rows; first += int64_t{blocks} * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t width = row < p.rows ? p.width : 0;
    const StreamedRow<T> x(p.x, row, width), dy(p.dy, row, width), dsum(p.dsum, row, width), dx(p.dx, row, width);
    const StreamedRow<T, W> weight(p.weight, 0, width);
    const auto piece = [&](int64_t column) { return NormPiece<T>{x.load(column), dy.load(column)}; };
    const float scale = saved_scale(p, row);
    const float row_dot = sum_over_streamed_row<N>(
        p.width, scratch[turn ^= 1], [&](int64_t column) { return piece(column).g_dot_x(p, weight.load(column)); });
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      dx.store(column, piece(column).dx(p, weight.load(column), scale, row_dot, dsum.load(column)));
    }
  }
}

/// The blocks that sum columns come first, as they take longer.
template <typename T, typename W, int kVectors>
__global__ void __launch_bounds__(kThreads, kVectors == 1 || (kVectors == 2 && sizeof(W) == sizeof(T)) ? 2 : 1)
    norm_backward_two_roles(const __grid_constant__ NormBackward p, const __grid_constant__ NormBackwardPlan plan) {
  const int block = blockIdx.x - plan.strips * plan.parts;
  if (block < 0) {
    sum_dweight_strip<T, (kVectors > 0)>(p, plan);
  } else if constexpr (kVectors == 0) {
    stream_dx<T, W>(p, block, plan.rows.blocks);
  } else {
    __shared__ ChunkSums scratch;
    ResidentBackward<T, W, kVectors> work(p, int64_t{block} * blockDim.y + threadIdx.y);
    if (block < plan.rows.first_wave) work.prefetch();
    ptx::wait_for_prior_kernel();
    ptx::let_next_kernel_start();
    work.load();
    work.store_dx(scratch, [&](int, int column, const NormPiece<T>& piece, float scale) {
      // In a batch of one row there is nothing to sum.
      if (plan.strips > 0 || p.dweight.result == nullptr || threadIdx.y > 0 || column >= p.width) return;
      Floats<kVectorLength<T>> dweight{};
      piece.add_dweight(dweight, scale);
      store_packed(static_cast<W*>(p.dweight.result) + column, pack<W>(dweight));
    });
  }
}

}  // namespace

void launch_norm_backward(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  const LaunchShape shape{dim3(plan.strips * plan.parts + plan.rows.blocks), dim3(plan.rows.threads, plan.rows.height)};
  with_norm_types(problem, [&](auto type, auto weight_type) {
    using T = decltype(type);
    using W = decltype(weight_type);
    if (plan.persistent) {
      with_constant<1, 2, 4>(plan.rows.vectors, [&](auto vectors) {
        launch<norm_backward_persistent<T, W, decltype(vectors)::value>>(shape, stream, problem);
      });
    } else {
      with_constant<0, 1, 2, 4>(plan.rows.vectors, [&](auto vectors) {
        launch<norm_backward_two_roles<T, W, decltype(vectors)::value>>(shape, stream, problem, plan);
      });
    }
  });
  finish_column_sums(problem.dweight, stream);
}

}  // namespace fusekit
