// The norms' forward for contiguous rows that fit in registers, but are not made of aligned vectors or their halves.
//
// A thread has the same columns as in forward.cu, and so a row gets the same bits. The rows' accesses are those of
// common/runs.cuh and adjacent_runs.cuh. The parameters come from L1 where they are used, so their dtype is no
// template argument.
#include "common/adjacent_runs.cuh"
#include "rms_norm/forward_math.cuh"
#include "rms_norm/row_sum.cuh"

namespace fusekit {
namespace {

/// N columns of the weight or the bias, which as a rule is aligned. Zeros stand for what does not exist.
template <typename W, size_t N>
__device__ Floats<N> load_parameter(const Rows& parameter, int column, int count) {
  if (parameter.data == nullptr) return {};
  const W* const source = static_cast<const W*>(parameter.data) + column;
  if (count >= static_cast<int>(N) && misalignment(parameter.data) == 0) {
    return unpack(load_packed_if<N>(true, source));
  }
  return count > 0 ? unpack(load_run<N>(source, count)) : Floats<N>{};
}

template <int kVectors>
constexpr int kMostThreads = kVectors == 1 ? NormPlan::kMaxThreadsOfOneVector : NormPlan::kMaxThreads;

template <typename T, bool kResidual, bool kCentered, int kVectors>
__global__ void __launch_bounds__(NormPlan::kMaxThreads)
    norm_forward_unaligned(const __grid_constant__ NormForward p, const __grid_constant__ NormPlan plan) {
  constexpr int N = kVectorLength<T>;
  if (plan.releases_at_once) ptx::pdl_launch_dependents();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const bool exists = row < p.rows;
  const int width = exists ? static_cast<int>(p.width) : 0;
  const auto start = [&](const Rows& operand) { return static_cast<T*>(operand.data) + row_offset(operand, row); };
  const T* const x = computed_now(start(p.x));
  const T* const residual = kResidual ? computed_now(start(p.residual)) : nullptr;
  const bool wide_parameters = sizeof(T) < 4 && p.weight_dtype == DType::Float;

  const int in_wave = blockIdx.x - plan.ctas_before_prefetch;
  if (in_wave >= 0 && in_wave < plan.first_wave) {
    for_each_vector<T, kVectors>([&](int, int column) {
      if (column >= width) return;
      ptx::prefetch_l2(x + column);
      if (kResidual) ptx::prefetch_l2(residual + column);
    });
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  LoadedRun<T> loaded[kVectors], residuals[kVectors];
  for_each_vector<T, kVectors>([&](int v, int column) {
    loaded[v] = load_run<N>(x + column, width - column);
    if (kResidual) residuals[v] = load_run<N>(residual + column, width - column);
  });
  float first_element = 0.0f;
  if (kCentered && exists) {
    first_element = static_cast<float>(x[0]);
    if (kResidual) first_element += static_cast<float>(residual[0]);
  }
  if (blockIdx.x < plan.first_wave && threadIdx.y == 0) {
    for_each_vector<T, kVectors>([&](int, int column) {
      if (column >= width) return;
      const int byte = column * (wide_parameters ? sizeof(float) : sizeof(T));
      if (p.weight.data != nullptr) ptx::prefetch_l1(static_cast<const char*>(p.weight.data) + byte);
      if (kCentered && p.bias.data != nullptr) ptx::prefetch_l1(static_cast<const char*>(p.bias.data) + byte);
    });
  }

  // Without a residual the row stays packed, which leaves registers for twice the vectors.
  Packed<T> xs[kVectors];
  Floats<N> sums[kVectors];
  for_each_vector<T, kVectors>([&](int v, int column) {
    xs[v] = loaded[v];
    if (!kResidual) return;
    sums[v] = add_residual(unpack(xs[v]), unpack(residuals[v]), std::is_same_v<T, __half> && p.statistics != nullptr);
    store_adjacent_runs(exists, start(p.sum) + column, pack<T>(sums[v]), width - column);
  });
  const auto values = [&](int v) { return kResidual ? sums[v] : unpack(kVectors > 1 ? kept_packed(xs[v]) : xs[v]); };

  __shared__ ChunkSums scratch[1 + kCentered];
  const auto take_statistics = [&] {
    float mean = 0.0f;
    Floats<kVectors> parts;
    if constexpr (kCentered) {
      for_each_vector<T, kVectors>([&](int v, int column) {
        parts[v] = sum_in_order(distances_from(first_element, values(v), width - column));
      });
      mean = row_mean(first_element, sum_over_row<kMostThreads<kVectors>>(parts, scratch[1]), p.inverse_width);
    }
    for_each_vector<T, kVectors>([&](int v, int column) {
      const Floats<N> centered = kCentered ? distances_from(mean, values(v), width - column) : values(v);
      parts[v] = dot(centered, centered);
    });
    const float squares = sum_over_row<kMostThreads<kVectors>>(parts, scratch[0]);
    return RowStatistics{row_scale(squares, p.inverse_width, p.eps), mean};
  };
  RowStatistics statistics = take_statistics();

  T* const y = start(p.y);
  for_each_vector<T, kVectors>([&](int v, int column) {
    const int left = width - column;
    if (kVectors > 1 && !__any_sync(~0U, left > 0)) return;
    const auto load = [&](const Rows& parameter) {
      return wide_parameters ? load_parameter<float, N>(parameter, column, left)
                             : load_parameter<T, N>(parameter, column, left);
    };
    const Floats<N> weight = load(p.weight);
    const Floats<N> bias = kCentered ? load(p.bias) : Floats<N>{};
    const Floats<N> ys = normalize<kCentered>(values(v), statistics, weight, p.weight_offset, bias);
    store_adjacent_runs(exists, y + column, pack<T>(ys), left);
  });
  if constexpr (kCentered && kResidual && sizeof(T) < sizeof(float)) {
    if (p.statistics == nullptr) return;
    for_each_vector<T, kVectors>([&](int v, int) { sums[v] = rounded_to<T>(sums[v]); });
    first_element = rounded_to<T>(first_element);
    statistics = take_statistics();
  }
  if (p.statistics != nullptr && threadIdx.x == 0 && exists) save_statistics<kCentered>(p.statistics, row, statistics);
}

}  // namespace

void launch_norm_forward_unaligned(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  const LaunchShape shape{dim3(plan.ctas), dim3(plan.threads, plan.rows_per_cta)};
  with_type(problem.dtype, [&](auto t) {
    with_flag(problem.centered, [&](auto centered) {
      with_flag(problem.residual.data != nullptr, [&](auto residual) {
        using T = decltype(t);
        constexpr bool kCentered = decltype(centered)::value;
        constexpr bool kResidual = decltype(residual)::value;
        with_constant<1, NormPlan::unaligned_vectors(kResidual, kCentered)>(plan.vectors, [&](auto vectors) {
          launch<norm_forward_unaligned<T, kResidual, kCentered, decltype(vectors)::value>>(shape, stream, problem,
                                                                                            plan);
        });
      });
    });
  });
}

}  // namespace fusekit
