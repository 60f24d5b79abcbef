// The norms' backward kernels for contiguous rows that fit in registers; backward_math.cuh has the formulas.
//
// Large batches are bound by bandwidth, and take the persistent kernel, which reads each element once. Small batches
// are bound by latency, and take a single launch in which some CTAs compute dx by rows, and others dweight by columns.
// The two roles also serve when only one gradient is wanted, and for rows that leave no registers for dweight's sums.
#pragma once

#include "rms_norm/dweight_columns.cuh"
#include "rms_norm/resident_backward.cuh"

namespace fusekit {

/// The sums of dweight leave no registers for a second row, so the next row is prefetched into L2 instead.
template <typename T, typename S, typename W, bool kCentered, int kVectors, bool kAligned>
__global__ void __launch_bounds__(NormBackwardPlan::threads_per_sm(kAligned, kCentered || sizeof(W) > sizeof(T)), 1)
    norm_backward_persistent(const __grid_constant__ NormBackward p) {
  using Work = ResidentBackward<T, S, W, kCentered, kVectors, kAligned>;
  __shared__ typename Work::Scratch scratch[2];
  const int step = gridDim.x * blockDim.y;
  int first_row = blockIdx.x * blockDim.y;
  Work work(p);
  auto place = work.locate(first_row + threadIdx.y);
  work.prefetch(place);
  if (place.row == 0) work.prefetch_weight();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  work.load_weight();
  work.load(place);
  ParameterSums<kVectorLength<T>, kCentered> sums[kVectors] = {};
  for (int turn = 0;; turn ^= 1) {
    const auto next = work.locate(place.row + step);
    work.prefetch(next);
    work.for_each_terms([&](int v, int, const auto& terms) { terms.add_to(sums[v]); });
    work.store_gradients(place, scratch[turn]);
    first_row += step;
    if (first_row >= static_cast<int>(p.rows)) break;
    // An unaligned row leaves no registers to keep the next row's addresses.
    place = kAligned ? next : work.locate(computed_now(static_cast<unsigned>(next.row)));
    work.load(place);
  }
  store_partial_rows<T, kCentered>(p, sums);
}

/// The aligned CTAs on an SM: two where a thread can do with 64 registers.
template <typename T, typename S, typename W, bool kCentered, int kVectors>
constexpr int kTwoRoleCtas = (kVectors == 1 && (!kCentered || sizeof(S) == sizeof(T))) ||
                                     (kVectors == 2 && sizeof(W) + sizeof(S) == 2 * sizeof(T))
                                 ? 2
                                 : 1;

/// The CTAs that sum columns come first in the grid, as a column takes longer than a row.
template <typename T, typename S, typename W, bool kCentered, int kVectors, bool kAligned>
__global__ void __launch_bounds__(NormBackwardPlan::threads_per_sm(kAligned, false),
                                  kAligned ? kTwoRoleCtas<T, S, W, kCentered, kVectors> : 1)
    norm_backward_two_roles(const __grid_constant__ NormBackward p, const __grid_constant__ NormBackwardPlan plan) {
  const int cta = blockIdx.x - plan.column_tiles * plan.row_splits;
  if (cta < 0)
    return sum_dweight_columns < T, S, kCentered, kAligned ? RowLayout::Aligned : RowLayout::Unaligned > (p, plan);

  using Work = ResidentBackward<T, S, W, kCentered, kVectors, kAligned>;
  __shared__ typename Work::Scratch scratch;
  Work work(p);
  const auto place = work.locate(cta * blockDim.y + threadIdx.y).pinned();
  if (cta < plan.rows.first_wave) work.prefetch(place);
  if (place.row == 0) work.prefetch_weight();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  work.load_weight();
  work.load(place);
  if (p.rows == 1 && place.row == 0) {  // In a batch of one row there is nothing to sum.
    work.for_each_terms([&](int, int column, const auto& terms) {
      if (column >= p.width) return;
      ParameterSums<kVectorLength<T>, kCentered> sums{};
      terms.add_to(sums);
      if (p.dweight.result != nullptr) {
        kAligned ? store_packed(static_cast<W*>(p.dweight.result) + column, pack<W>(sums.front()))
                 : store_sums(p.dweight, 0, column, sums.front());
      }
      if (kCentered && p.dbias.result != nullptr) store_sums(p.dbias, 0, column, sums.back());
    });
  }
  work.store_gradients(place, scratch);
}

template <typename T, typename S, typename W, bool kCentered, int kVectors, bool kAligned>
void launch_resident_backward(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  const LaunchShape shape{dim3(plan.column_tiles * plan.row_splits + plan.rows.ctas),
                          dim3(plan.rows.threads, plan.rows.rows_per_cta)};
  if (!plan.persistent) {
    launch<norm_backward_two_roles<T, S, W, kCentered, kVectors, kAligned>>(shape, stream, problem, plan);
  } else if constexpr (kVectors <=
                       NormBackwardPlan::most_persistent_vectors(sizeof(T), sizeof(S) > sizeof(T), kCentered)) {
    launch<norm_backward_persistent<T, S, W, kCentered, kVectors, kAligned>>(shape, stream, problem);
  } else {
    check_cuda(cudaErrorInvalidValue);
  }
}

}  // namespace fusekit
