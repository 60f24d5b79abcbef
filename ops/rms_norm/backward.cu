// With r = rsqrt(mean(x^2) + eps) and g = dy * (weight + offset):
//
//   dx = r * (g - x * r^2 * mean(g * x)) + dsum        dweight = the sum over rows of dy * x * r
//
// r is computed again, in the same reduction as mean(g * x), so the forward saves no statistics. One block an SM loops
// over the rows and keeps its share of dweight in registers. Those leave no room for a second row, so the next rows
// are prefetched into L2 instead. Rows that are too wide, or not aligned, go through a kernel that reads them twice.
#include "common/column_sums.cuh"
#include "rms_norm/row_math.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = NormPlan::kMaxBackwardThreads;

/// One vector of each operand, and the arithmetic on it.
template <typename T, typename W>
struct Piece {
  static constexpr int N = kVectorLength<T>;
  Packed<T> x, dy;
  Packed<W, N> weight;

  __device__ Floats<N> weighted_dy(float offset) const {
    Floats<N> g = unpack(dy);
#pragma unroll
    for (int i = 0; i < N; ++i) g[i] = __fmul_rn(g[i], unpack(weight)[i] + offset);
    return g;
  }

  /// `moments` gathers the sums of x^2 and of g * x.
  __device__ void add_moments(Floats<2>& moments, float offset) const {
    moments[0] += dot(unpack(x), unpack(x));
    moments[1] += dot(weighted_dy(offset), unpack(x));
  }

  __device__ Floats<N> dx(float scale, float slope, float offset, const Packed<T>& dsum) const {
    Floats<N> g = weighted_dy(offset);
#pragma unroll
    for (int i = 0; i < N; ++i) g[i] = fmaf(scale, fmaf(-slope, unpack(x)[i], g[i]), unpack(dsum)[i]);
    return g;
  }

  __device__ void add_dweight(Floats<N>& dweight, float scale) const {
#pragma unroll
    for (int i = 0; i < N; ++i) dweight[i] = fmaf(unpack(dy)[i], unpack(x)[i] * scale, dweight[i]);
  }
};

/// r^2 * mean(g * x), in an order that does not underflow for large x.
__device__ float slope_of(const NormProblem& problem, const Floats<2>& moments, float scale) {
  return moments[1] * problem.inverse_width * scale * scale;
}

template <typename T, typename W, int kVectors>
__global__ void __launch_bounds__(kThreads) norm_backward_resident(const __grid_constant__ NormBackward p) {
  constexpr int N = kVectorLength<T>;
  // With the most vectors there are no registers for weights or dsum, which are then loaded where they are used.
  constexpr bool kRoomy = kVectors < NormPlan::kMaxVectors;
  __shared__ WarpSums<2> scratch[2];
  const int width = p.width;
  const int64_t step = int64_t{gridDim.x} * blockDim.y;
  const bool with_dsum = p.dsum.data != nullptr;
  const auto column_of = [&](int v) -> int { return (v * blockDim.x + threadIdx.x) * N; };
  const auto for_each_vector = [&](int64_t row, auto&& body) {
    if (row >= p.rows) return;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (column_of(v) < width) body(v, column_of(v));
    }
  };
  const auto prefetch = [&](int64_t row) {
    const Row<T, true> x(p.x, row, width), dy(p.dy, row, width), dsum(p.dsum, row, width);
    for_each_vector(row, [&](int, int column) {
      x.prefetch(column);
      dy.prefetch(column);
      if (with_dsum) dsum.prefetch(column);
    });
  };

  prefetch(int64_t{blockIdx.x} * blockDim.y + threadIdx.y);
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Piece<T, W> pieces[kVectors] = {};
  Floats<N> dweight[kVectors] = {};
  const auto load_weight_of = [&](int v, int column) { pieces[v].weight = load_weight<W, true, N>(p, column); };
  if (kRoomy) for_each_vector(0, load_weight_of);

  int turn = 0;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < p.rows; first += step) {
    const int64_t row = first + threadIdx.y;
    const Row<T, true> x(p.x, row, width), dy(p.dy, row, width), dsum(p.dsum, row, width);
    Packed<T> dsums[kVectors] = {};
    for_each_vector(row, [&](int v, int column) {
      pieces[v].x = x.load(column);
      pieces[v].dy = dy.load(column);
      if (kRoomy && with_dsum) dsums[v] = dsum.load(column);
    });
    prefetch(row + step);

    Floats<2> moments{};
    for_each_vector(row, [&](int v, int column) {
      if (!kRoomy) load_weight_of(v, column);
      pieces[v].add_moments(moments, p.weight_offset);
    });
    sum_over_row(moments, scratch[turn ^= 1]);

    const float scale = inverse_rms(p, moments[0]);
    const float slope = slope_of(p, moments, scale);
    const Row<T, true> dx(p.dx, row, width);
    for_each_vector(row, [&](int v, int column) {
      if (!kRoomy) load_weight_of(v, column);
      if (!kRoomy && with_dsum) dsums[v] = dsum.load(column);
      pieces[v].add_dweight(dweight[v], scale);
      if (p.dx.data != nullptr) dx.store(column, pieces[v].dx(scale, slope, p.weight_offset, dsums[v]));
    });
  }

  if (p.dweight.result == nullptr) return;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) store_column_sums<kThreads>(p.dweight, blockIdx.x, column_of(v), dweight[v]);
}

/// Each row of threads has a partial row of dweight to itself, and adds to it in memory.
template <typename T, typename W>
__global__ void __launch_bounds__(kThreads) norm_backward_streaming(const __grid_constant__ NormBackward p) {
  constexpr int N = kVectorLength<T>;
  __shared__ WarpSums<2> scratch[2];
  const int64_t part = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  float* const partial = p.dweight.partials + part * p.dweight.pitch();
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  if (p.dweight.partials != nullptr) {
    for (int64_t column = threadIdx.x * N; column < p.width; column += blockDim.x * N) {
      store_packed(partial + column, Packed<float, N>{});
    }
  }

  int turn = 0;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < p.rows; first += int64_t{gridDim.x} * blockDim.y) {
    const int64_t row = first + threadIdx.y;
    const int64_t width = row < p.rows ? p.width : 0;
    const Row<T, false> x(p.x, row, width), dy(p.dy, row, width), dsum(p.dsum, row, width), dx(p.dx, row, width);
    const auto load_piece = [&](int64_t column) {
      return Piece<T, W>{x.load(column), dy.load(column), load_weight<W, false, N>(p, column)};
    };

    Floats<2> moments{};
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      load_piece(column).add_moments(moments, p.weight_offset);
    }
    sum_over_row(moments, scratch[turn ^= 1]);

    const float scale = inverse_rms(p, moments[0]);
    const float slope = slope_of(p, moments, scale);
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const Piece<T, W> piece = load_piece(column);
      if (p.dx.data != nullptr) {
        const Packed<T> own = p.dsum.data != nullptr ? dsum.load(column) : Packed<T>{};
        dx.store(column, piece.dx(scale, slope, p.weight_offset, own));
      }
      if (p.dweight.partials != nullptr) {
        Floats<N> dweight = unpack(load_packed<N>(partial + column));
        piece.add_dweight(dweight, scale);
        store_packed(partial + column, pack<float>(dweight));
      }
    }
  }
}

}  // namespace

void launch_norm_backward(const NormBackward& problem, const NormPlan& plan, const Stream& stream) {
  with_norm_types(problem, [&](auto type, auto weight_type) {
    using T = decltype(type);
    using W = decltype(weight_type);
    if (plan.vectors == 0) return launch<norm_backward_streaming<T, W>>(launch_shape(plan), stream, problem);
    with_constant<1, 2, 4>(plan.vectors, [&](auto vectors) {
      launch<norm_backward_resident<T, W, decltype(vectors)::value>>(launch_shape(plan), stream, problem);
    });
  });
  finish_column_sums(problem.dweight, stream);
}

}  // namespace fusekit
