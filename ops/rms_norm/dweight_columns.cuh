// The gradients of the weight and the bias by a reading of their own: a CTA sums a column tile over some or all of the
// rows.
#pragma once

#include "rms_norm/backward_math.cuh"

namespace fusekit {

/// What a launcher vouches for. Both `Aligned` and `Unaligned` rows are contiguous, evenly spaced, and fewer than 2^30.
enum class RowLayout { Aligned, Unaligned, Any };

/// A thread's N columns of an operand, from its first row down. Where the rows are evenly spaced, a load
/// after the PDL wait costs only the step from the first row.
template <typename Element, size_t N, RowLayout kLayout>
class ColumnReader {
 public:
  using Loaded = typename Row<Element, kLayout == RowLayout::Aligned, N>::Loaded;

  __device__ ColumnReader(const Rows& operand, int64_t width, int64_t first_row, int64_t column)
      : operand_(operand), width_(width), first_row_(first_row), column_(column) {
    const auto* const data = static_cast<const Element*>(operand.data);
    if (kLayout != RowLayout::Any) start_ = computed_now(data + first_row * operand.inner_stride + column);
  }

  /// The row that lies `down` rows below the first, or zeros unless `wanted`.
  __device__ Loaded load(bool wanted, int64_t down) const {
    if constexpr (kLayout == RowLayout::Aligned) {
      return load_packed_if<N>(wanted, start_ + down * operand_.inner_stride);
    } else if constexpr (kLayout == RowLayout::Unaligned) {
      return load_run<N>(start_ + down * operand_.inner_stride, wanted ? static_cast<int>(width_ - column_) : 0);
    } else {
      return Row<Element, false, N>(operand_, first_row_ + down, wanted ? width_ : 0).load(column_);
    }
  }

 private:
  const Rows& operand_;
  const int64_t width_, first_row_, column_;
  const Element* start_ = nullptr;
};

/// The grid's first `plan.column_tiles * plan.row_splits` CTAs call this function.
template <typename T, typename S, bool kCentered, RowLayout kLayout>
__device__ void sum_dweight_columns(const NormBackward& p, const NormBackwardPlan& plan) {
  using Index = std::conditional_t<kLayout == RowLayout::Any, int64_t, int>;
  constexpr int N = kVectorLength<T>;
  // As many rows as fit in the registers beside the sums.
  constexpr int kInFlight = kLayout == RowLayout::Any                                  ? 1
                            : kLayout == RowLayout::Unaligned || sizeof(S) > sizeof(T) ? 2
                            : kCentered && sizeof(T) == 2                              ? 3
                                                                                       : 4;
  const int shift = __ffs(plan.threads_per_row) - 1;
  const int rows_per_cta = blockDim.x * blockDim.y >> shift;
  const int row_split = plan.row_splits > 1 ? blockIdx.x / plan.column_tiles : 0;
  const Index first_column = static_cast<Index>(blockIdx.x - row_split * plan.column_tiles) * plan.threads_per_row * N;
  const Index column = first_column + (thread_in_cta() & (plan.threads_per_row - 1)) * N;
  const Index step = Index{plan.row_splits} * rows_per_cta;
  const Index first_row = Index{row_split} * rows_per_cta + (thread_in_cta() >> shift);
  const ColumnReader<S, N, kLayout> s(p.x, p.width, first_row, column);
  const ColumnReader<T, N, kLayout> dy(p.dy, p.width, first_row, column);
  const float* const saved = computed_now(p.statistics + int64_t{first_row} * (1 + kCentered));
  // Reading the width from the result brings that line of the constant cache in now, and not after the sum.
  const Index rows_left = column < p.dweight.width ? static_cast<Index>(p.rows) - first_row : 0;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  ParameterSums<N, kCentered> sums{};
#pragma unroll 1
  for (Index first = 0; first < rows_left; first += kInFlight * step) {
    PackedTerms<T, S, kLayout == RowLayout::Aligned> terms[kInFlight];
    RowStatistics statistics[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const Index down = first + i * step;
      terms[i] = {s.load(down < rows_left, down), dy.load(down < rows_left, down)};
      statistics[i] = load_statistics<kCentered>(down < rows_left, saved, down);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) terms[i].template unpacked<kCentered>(statistics[i]).add_to(sums);
  }
  store_parameter_sums(p, row_split, first_column, plan.threads_per_row, sums);
}

}  // namespace fusekit
