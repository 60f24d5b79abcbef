// Adds rows of partial sums. A block takes a strip of columns, and its rows of threads share the parts, so that all
// loads are in flight at once: the kernel's time is its latency.
#include "common/column_sums.cuh"

#include <algorithm>

#include "common/launch.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = 256;
constexpr int kLength = kVectorLength<float>;
constexpr int kLoadsInFlight = 9;

__global__ void __launch_bounds__(kThreads) add_partial_rows(const ColumnSums sums) {
  const int64_t first_column = int64_t{blockIdx.x} * blockDim.x * kLength;
  const int64_t column = first_column + threadIdx.x * kLength;
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Floats<kLength> total{};
  for (int first = threadIdx.y; first < sums.parts && column < sums.width; first += kLoadsInFlight * blockDim.y) {
    Packed<float> loaded[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int part = first + i * blockDim.y;
      loaded[i] = load_packed_if<kLength>(part < sums.parts, sums.partials + part * sums.pitch() + column);
    }
#pragma unroll
    for (const Packed<float>& part : loaded) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) total[i] += unpack(part)[i];
    }
  }
  store_column_sums<kThreads>({sums.result, sums.dtype, sums.width}, 0, first_column, blockDim.x, total);
}

}  // namespace

void finish_column_sums(const ColumnSums& sums, const Stream& stream) {
  if (sums.partials == nullptr) return;
  const int height = std::min(ceil_pow2(ceil_div(sums.parts, kLoadsInFlight)), 32);
  const int lanes = std::max(8, 64 / height);
  const auto blocks = static_cast<unsigned>(ceil_div(sums.width, lanes * kLength));
  launch<add_partial_rows>({blocks, dim3(lanes, height)}, stream, sums);
}

}  // namespace fusekit
