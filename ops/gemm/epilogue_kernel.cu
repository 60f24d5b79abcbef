// Runs a family's `apply` (epilogue.h) on a product that lies in memory in fp32.
#include "gemm/epilogue_kernel.h"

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

/// A split's product is small, and waits for its loads. A whole product may be large, and then instructions set the
/// pace, so a thread spreads its set-up over more elements.
template <bool kSplit>
constexpr int kRunLength = kSplit ? 2 : 8;

/// Adds up the slices in their order.
template <bool kSplit>
__device__ auto sum_slices(const Partials& product, const ColumnRun<kRunLength<kSplit>>& run) {
  Matrix slice{.data = product.data, .row_stride = product.pitch, .column_stride = 1};
  auto sums = run.template load<float>(slice);
#pragma unroll 1
  for (int first = 1; kSplit && first < product.slices; first += kSlicesInFlight) {
    decltype(sums) terms[kSlicesInFlight] = {};
#pragma unroll
    for (int i = 0; i < kSlicesInFlight; ++i) {
      slice.data = static_cast<float*>(slice.data) + product.slice_stride;
      if (first + i < product.slices) terms[i] = run.template load<float>(slice);
    }
#pragma unroll
    for (const auto& term : terms) merge(sums, term, std::plus{});
  }
  return sums;
}

/// Threads take the runs of one band of rows after another, so no lane idles at the end of a row.
template <typename T, typename Family, bool kSplit>
__global__ void __launch_bounds__(kThreads)
    apply_epilogue(const Partials product, const __grid_constant__ GemmProblem p) {
  constexpr int kLength = kRunLength<kSplit>;
  const uint64_t index = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = index / p.b.columns * kLength;
  const ColumnRun<kLength> run(row, index % p.b.columns, p.m());
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  if (row >= p.m()) return;
  RunValues<T, kLength> values(p, run, sum_slices<kSplit>(product, run));
  Family::apply(values);
  values.keep(Output<0>{});
}

}  // namespace

void launch_epilogue(const Partials& product, const GemmProblem& problem, const Stream& stream) {
  with_portable_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) {
      with_flag(product.slices > 1, [&](auto split) {
        constexpr bool kSplit = decltype(split)::value;
        const int64_t runs = ceil_div(problem.m(), kRunLength<kSplit>) * problem.n();
        launch<apply_epilogue<decltype(type), decltype(family), kSplit>>({dim3(ceil_div(runs, kThreads)), kThreads},
                                                                         stream, product, problem);
      });
    });
  });
}

}  // namespace fusekit
