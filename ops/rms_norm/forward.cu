// The norms' forward for rows that fit in registers, and are aligned vectors or halves of vectors. forward_math.cuh has
// the formula.
//
// A row's threads (rms_norm/plan.h) hold the row in registers, and read it once. Small batches are bound by latency, so
// all loads are issued before the first is used, and are prefetched into L2 under PDL. A cluster shares each wide row
// of a small batch, as one SM would take longer to move the row than several SMs take to add up their sums.
#include "common/half_vectors.cuh"
#include "rms_norm/cluster_sum.cuh"
#include "rms_norm/forward_math.cuh"
#include "rms_norm/norm_types.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {
namespace {

/// What the resident kernel needs of a NormForward and its plan, in two lines of the constant cache: a small batch
/// waits for each miss in turn.
struct ResidentForward {
  enum Operand { kX, kResidual, kY, kSum, kOperands };

  void* data[kOperands];
  int64_t stride[kOperands];
  const void* weight;
  float* statistics;
  int rows, width;
  float inverse_width, eps, weight_offset;
  int prefetch_begin, prefetch_end;  ///< rows
  bool evenly_spaced, releases_at_once;
  const void* bias;  ///< on a third line, which only a layer norm reads
};

/// The CTAs on an SM. With one vector of each operand a thread can do with 32 registers, unless a bias, or an fp32
/// weight or residual, takes more. An SM is then full of threads, which a batch small enough for clusters does not
/// need.
template <typename T, typename S, typename W, bool kResidual, bool kCentered, typename RowSum>
constexpr int kResidentCtas = !kCentered && RowSum::kVectors == 1 && !kSpansCluster<RowSum> && sizeof(W) == sizeof(T) &&
                                      (!kResidual || sizeof(S) == 2)
                                  ? kThreadsOfTargetSm / NormPlan::kMaxThreads
                                  : 1;

template <typename T, typename S, typename W, bool kResidual, bool kCentered, typename RowSum, bool kHalves>
__global__ void __launch_bounds__(NormPlan::kMaxThreads, kResidentCtas<T, S, W, kResidual, kCentered, RowSum>)
    norm_forward_resident(const __grid_constant__ ResidentForward p, const __grid_constant__ NormForward whole) {
  constexpr int N = kVectorLength<T>;
  constexpr int kVectors = RowSum::kVectors;
  constexpr bool kCluster = kSpansCluster<RowSum>;
  // With the most vectors there are no registers to hold wide weights until the sum is known.
  constexpr bool kEarlyWeights =
      kVectors * sizeof(S) < NormPlan::kMaxVectors * sizeof(T) || (!kResidual && !kCentered && sizeof(W) == sizeof(T));
  constexpr bool kEarlyBiases = kCentered && kVectors == 1;
  if (p.releases_at_once) ptx::pdl_launch_dependents();
  const int row = kCluster ? blockIdx.y : blockIdx.x * blockDim.y + threadIdx.y;
  int64_t offsets[p.kOperands];
#pragma unroll
  for (int i = 0; i < p.kOperands; ++i) offsets[i] = row * p.stride[i];
  if (!p.evenly_spaced) {
    const Rows* const operands[] = {&whole.x, &whole.residual, &whole.y, &whole.sum};
#pragma unroll
    for (int i = 0; i < p.kOperands; ++i) offsets[i] = row_offset(*operands[i], row);
  }
  const int first = ((kCluster ? blockIdx.x * blockDim.x : 0) + threadIdx.x) * N;
  const int step = blockDim.x * N;
  const auto start = [&](auto type, int operand) {
    return computed_now(static_cast<decltype(type)*>(p.data[operand]) + offsets[operand] + first);
  };
  const T* const x = start(T{}, p.kX);
  const S* const residual = kResidual ? start(S{}, p.kResidual) : nullptr;
  T* const y = start(T{}, p.kY);
  S* const sum = kResidual ? start(S{}, p.kSum) : nullptr;
  const W* const weight = computed_now(static_cast<const W*>(p.weight) + first);
  const W* bias = static_cast<const W*>(p.bias) + first;
  if (kEarlyBiases) bias = computed_now(bias);
  const int left = row < p.rows ? p.width - first : 0;
  const auto inside = [&](int v) { return v * step < left; };
  const bool weighted = p.weight != nullptr;
  const bool biased = kCentered && p.bias != nullptr;
  const auto load = [&](const auto* operand, int v, bool exists = true) {
    if constexpr (kHalves) return load_halves(operand + v * step, exists ? left - v * step : 0);
    if constexpr (!kHalves) return load_packed_if<N>(inside(v) && exists, operand + v * step);
  };
  const auto store = [&](auto* operand, int v, const auto& vector) {
    if constexpr (kHalves) store_halves(operand + v * step, vector, left - v * step);
    if constexpr (!kHalves) store_packed_if(inside(v), operand + v * step, vector);
  };

  if (row >= p.prefetch_begin && row < p.prefetch_end) {
    for_each_vector<T, kVectors>([&](int v, int) {
      if (inside(v)) ptx::prefetch_l2(x + v * step);
      if (kResidual && inside(v)) ptx::prefetch_l2(residual + v * step);
      if (row == p.prefetch_begin && inside(v) && weighted) ptx::prefetch_l2(weight + v * step);
      if (row == p.prefetch_begin && inside(v) && biased) ptx::prefetch_l2(bias + v * step);
    });
  }
  __shared__ ChunkSums scratch[1 + kCentered];
  const RowSum sum_over_row(scratch[0]);
  const std::conditional_t<kCentered, RowSum, WarpSum> sum_for_mean(scratch[kCentered]);  // a WarpSum costs nothing
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  Packed<T> xs[kVectors];
  Packed<S, N> residuals[kVectors] = {};
  Packed<W, N> weights[kVectors];
  const auto load_weights = [&](int v, int) { weights[v] = load(weight, v, weighted); };
  Packed<W, N> biases[kVectors] = {};
  const auto load_biases = [&](int v, int) { biases[v] = load(bias, v, biased); };
  if (kEarlyBiases) for_each_vector<T, kVectors>(load_biases);
  if (kEarlyWeights) for_each_vector<T, kVectors>(load_weights);
  for_each_vector<T, kVectors>([&](int v, int) {
    xs[v] = load(x, v);
    if (kResidual) residuals[v] = load(residual, v);
  });
  // To save a register, ptxas may hold one load back until another has arrived. It moves no load past a release.
  if (kVectors == 1) ptx::pdl_launch_dependents();

  float first_element = 0.0f;
  if (kCentered && row < p.rows) {
    first_element = static_cast<float>(x[-first]);
    if (kResidual) first_element += static_cast<float>(residual[-first]);
  }

  Floats<N> sums[kVectors];
  Floats<kVectors> squares;
  for_each_vector<T, kVectors>([&](int v, int) {
    sums[v] = unpack(xs[v]);
    if (kResidual)
      sums[v] = add_residual(sums[v], unpack(residuals[v]), std::is_same_v<S, __half> && p.statistics != nullptr);
    squares[v] = dot(sums[v], sums[v]);
    if (kResidual) store(sum, v, pack<S>(sums[v]));
  });
  const auto take_statistics = [&] {
    float mean = 0.0f;
    if constexpr (kCentered) {
      const auto centered_on_row = [&](float center, int v) {
        return distances_from(center, sums[v], kHalves && left - v * step < N ? N / 2 : N);
      };
      Floats<kVectors> distances;
      for_each_vector<T, kVectors>([&](int v, int) {
        const float distance = sum_in_order(centered_on_row(first_element, v));
        distances[v] = inside(v) ? distance : 0.0f;
      });
      mean = row_mean(first_element, sum_for_mean(distances), p.inverse_width);
      for_each_vector<T, kVectors>([&](int v, int) {
        const Floats<N> centered = centered_on_row(mean, v);
        const float square = dot(centered, centered);
        squares[v] = inside(v) ? square : 0.0f;
      });
    }
    return RowStatistics{row_scale(sum_over_row(squares), p.inverse_width, p.eps), mean};
  };
  RowStatistics statistics = take_statistics();

  for_each_vector<T, kVectors>([&](int v, int column) {
    if (!kEarlyWeights) load_weights(v, column);
    if (kCentered && !kEarlyBiases) load_biases(v, column);
    if (!kResidual && !kCentered && kVectors > 1) sums[v] = unpack(kept_packed(xs[v]));
    const Floats<N> ys =
        normalize<kCentered>(sums[v], statistics, unpack(weights[v]), p.weight_offset, unpack(biases[v]));
    store(y, v, pack<T>(ys));
  });
  if constexpr (kCentered && kResidual && sizeof(S) < sizeof(float)) {
    if (p.statistics == nullptr) return;
    for_each_vector<T, kVectors>([&](int v, int) { sums[v] = rounded_to<S>(sums[v]); });
    first_element = rounded_to<S>(first_element);
    statistics = take_statistics();
  }
  if (p.statistics != nullptr && first == 0 && inside(0)) save_statistics<kCentered>(p.statistics, row, statistics);
}

ResidentForward condense(const NormForward& p, const NormPlan& plan) {
  return {{p.x.data, p.residual.data, p.y.data, p.sum.data},
          {p.x.inner_stride, p.residual.inner_stride, p.y.inner_stride, p.sum.inner_stride},
          p.weight.data,
          p.statistics,
          static_cast<int>(p.rows),
          static_cast<int>(p.width),
          p.inverse_width,
          p.eps,
          p.weight_offset,
          plan.ctas_before_prefetch * plan.rows_per_cta,
          (plan.ctas_before_prefetch + plan.first_wave) * plan.rows_per_cta,
          (p.x.inner_size | p.residual.inner_size | p.y.inner_size | p.sum.inner_size) == 0,
          plan.releases_at_once,
          p.bias.data};
}

template <typename T>
struct TypeTag {
  using type = T;
};

/// Calls `body` with the type of the plan's sum over a row. A sum that is compiled for fewer threads has shorter code.
template <typename Body>
void with_row_sum(const NormPlan& plan, Body&& body) {
  constexpr int kCtaThreads = NormPlan::kMaxThreadsOfOneVector;
  if (plan.cluster > 1) {
    return with_constant<kCtaThreads, 2 * kCtaThreads, 4 * kCtaThreads, 8 * kCtaThreads>(
        std::max(ceil_pow2(plan.cluster * plan.threads), kCtaThreads),
        [&](auto threads) { body(TypeTag<ClusterSum<decltype(threads)::value>>{}); });
  }
  if (plan.vectors == 4) return body(TypeTag<CtaSum<4, NormPlan::kMaxThreads>>{});
  if (plan.vectors == 2) return body(TypeTag<CtaSum<2, NormPlan::kMaxThreads>>{});
  if (plan.threads > kCtaThreads / 2) return body(TypeTag<CtaSum<1, kCtaThreads>>{});
  if (plan.threads > kWarpSize) return body(TypeTag<CtaSum<1, kCtaThreads / 2>>{});
  body(TypeTag<WarpSum>{});
}

template <typename T, typename S, typename W, bool kCentered, bool kHalves>
void launch_resident(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  const dim3 grid = plan.cluster > 1 ? dim3(plan.cluster, plan.ctas) : dim3(plan.ctas);
  const LaunchShape shape{grid, dim3(plan.threads, plan.rows_per_cta), 0, plan.cluster};
  const ResidentForward condensed = condense(problem, plan);
  with_row_sum(plan, [&](auto row_sum) {
    using RowSum = typename decltype(row_sum)::type;
    if constexpr ((kCentered || kHalves) && kSpansCluster<RowSum>) {
      check_cuda(cudaErrorInvalidValue);
    } else if (problem.residual.data == nullptr) {
      launch<norm_forward_resident<T, T, W, false, kCentered, RowSum, kHalves>>(shape, stream, condensed, problem);
    } else if constexpr (RowSum::kVectors * kVectorLength<T> * NormPlan::kMaxThreads <= NormPlan::kMaxResidualWidth) {
      launch<norm_forward_resident<T, S, W, true, kCentered, RowSum, kHalves>>(shape, stream, condensed, problem);
    } else {
      check_cuda(cudaErrorInvalidValue);
    }
  });
}

}  // namespace

void launch_norm_forward(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  if (plan.vectors == 0) return launch_norm_forward_streaming(problem, plan, stream);
  if (plan.unaligned) return launch_norm_forward_unaligned(problem, plan, stream);
  with_norm_types(problem, [&](auto t, auto s, auto w, auto centered) {
    with_flag(plan.in_halves, [&](auto halves) {
      constexpr bool kHalves = decltype(halves)::value && sizeof(s) == 2 && sizeof(w) == 2;
      launch_resident<decltype(t), decltype(s), decltype(w), decltype(centered)::value, kHalves>(problem, plan, stream);
    });
  });
}

}  // namespace fusekit
