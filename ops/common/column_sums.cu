// Adds rows of partial sums. A CTA takes a column tile, and its rows of threads share the partial rows, so that all
// loads are in flight at once: the kernel is bound by latency.
#include "common/column_sums.cuh"

#include <algorithm>

#include "common/launch.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = 256;
constexpr int kLength = kVectorLength<float>;
constexpr int kLoadsInFlight = 9;

/// Each result has a row of the grid.
template <size_t kResults>
__global__ void __launch_bounds__(kThreads) add_partial_rows(const std::array<ColumnSums, kResults> results) {
  const ColumnSums sums = kResults > 1 && blockIdx.y > 0 ? results.back() : results.front();
  const int64_t first_column = int64_t{blockIdx.x} * blockDim.x * kLength;
  const int64_t column = first_column + threadIdx.x * kLength;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  Floats<kLength> total{};
  for (int first = threadIdx.y; first < sums.row_splits && column < sums.width; first += kLoadsInFlight * blockDim.y) {
    Packed<float> loaded[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int row_split = first + i * blockDim.y;
      loaded[i] =
          load_packed_if<kLength>(row_split < sums.row_splits, sums.partials + row_split * sums.pitch() + column);
    }
#pragma unroll
    for (const Packed<float>& row_split : loaded) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) total[i] += unpack(row_split)[i];
    }
  }
  store_column_sums<kThreads>({sums.result, sums.dtype, sums.width}, 0, first_column, blockDim.x, total);
}

template <size_t kResults>
void finish(const std::array<ColumnSums, kResults>& results, const Stream& stream) {
  static_assert(kResults <= 2);
  const int row_splits = std::max(results.front().row_splits, results.back().row_splits);
  const int rows_per_cta = std::min(ceil_pow2(ceil_div(row_splits, kLoadsInFlight)), 32);
  const int threads_per_row = std::max(8, 64 / rows_per_cta);
  const auto ctas = static_cast<unsigned>(ceil_div(results.front().width, threads_per_row * kLength));
  launch<add_partial_rows<kResults>>({dim3(ctas, kResults), dim3(threads_per_row, rows_per_cta)}, stream, results);
}

}  // namespace

void finish_column_sums(const ColumnSums& sums, const Stream& stream) {
  if (sums.partials != nullptr) finish<1>({sums}, stream);
}

void finish_column_sums(const ColumnSums& first, const ColumnSums& second, const Stream& stream) {
  if (first.partials != nullptr && second.partials != nullptr) return finish<2>({first, second}, stream);
  finish_column_sums(first.partials != nullptr ? first : second, stream);
}

}  // namespace fusekit
