// Runs a family's `apply` (epilogue.h) on a product that lies in memory in fp32.
#include "gemm/epilogue_kernel.h"

#include <algorithm>
#include <functional>

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/vector.cuh"
#include "gemm/choice.h"
#include "gemm/families.h"
#include "gemm/run_values.cuh"

namespace fusekit {
namespace {

constexpr int kThreads = 128;

/// Adds up the slices in their order. A workspace's rows are padded to whole runs.
__device__ Floats<kOutputRun> sum_slices(const Partials& product, const GemmProblem& problem, const OutputRun& run) {
  Floats<kOutputRun> sums = run.load<float>({product.data, problem.m(), problem.n(), product.pitch, 1});
  const float* slice = product.data + run.row * product.pitch + run.column;
  for (int first = 1; first < product.slices; first += kSlicesInFlight) {
    Packed<float> terms[kSlicesInFlight];
#pragma unroll
    for (int i = 0; i < kSlicesInFlight; ++i) {
      terms[i] = load_packed_if<kOutputRun>(first + i < product.slices, slice += product.slice_stride);
    }
#pragma unroll
    for (const Packed<float>& term : terms) merge(sums, unpack(term), std::plus{});
  }
  return sums;
}

template <typename T, typename Family>
__global__ void __launch_bounds__(kThreads, 8)
    apply_epilogue(const Partials product, const __grid_constant__ GemmProblem p) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const int64_t column = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kOutputRun;
  if (column >= p.n()) return;
  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < p.m(); row += gridDim.y * blockDim.y) {
    const OutputRun run{row, column};
    RunValues<T> values(p, run, sum_slices(product, p, run));
    Family::apply(values);
    values.keep(Output<0>{});
  }
}

}  // namespace

void launch_epilogue(const Partials& product, const GemmProblem& problem, const Stream& stream) {
  const int threads_per_row =
      ceil_pow2(static_cast<int>(std::min<int64_t>(ceil_div(problem.n(), kOutputRun), kThreads)));
  const int rows_per_cta = kThreads / threads_per_row;
  const LaunchShape shape{dim3(ceil_div(problem.n(), threads_per_row * kOutputRun),
                               std::min<int64_t>(ceil_div(problem.m(), rows_per_cta), 65535)),
                          dim3(threads_per_row, rows_per_cta)};
  with_portable_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) {
      launch<apply_epilogue<decltype(type), decltype(family)>>(shape, stream, product, problem);
    });
  });
}

}  // namespace fusekit
