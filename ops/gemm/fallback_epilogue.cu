// Runs a family's `apply` (epilogue.h) on a product that cuBLAS has left in memory.
//
// Accesses are single elements, since the fallback is mostly for layouts that allow no wider accesses. A thread has
// kPerThread elements in flight, and a warp's elements are adjacent.
#include "gemm/fallback_epilogue.h"

#include <algorithm>

#include "activation/formulas.cuh"
#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "gemm/families.h"

namespace fusekit {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;

/// A thread's elements of one row.
template <typename T>
class RowValues {
 public:
  __device__ RowValues(const float* product, const GemmProblem& problem, int64_t row) : problem_(problem), row_(row) {
    for_each_column([&](float& value, int64_t column) { value = product[row * problem.n() + column]; });
  }

  template <typename F>
  __device__ void map(F f) {
    for_each_column([&](float& value, int64_t) { value = f(value); });
  }

  template <int kInput, typename F>
  __device__ void combine(Input<kInput>, F f) {
    const Matrix& input = problem_.inputs[kInput];
    if (input.data == nullptr) return;
    for_each_column(
        [&](float& value, int64_t column) { value = f(value, static_cast<float>(input.at<T>(row_, column))); });
  }

  template <int kOutput>
  __device__ void activate(Output<kOutput>) {
    if (problem_.outputs[kOutput].data != nullptr) store(problem_.outputs[kOutput]);
    fusekit::activate<kAccuracyFor<T>>(problem_.activation, values_);
  }

  __device__ void store(const Matrix& output) {
    for_each_column([&](float value, int64_t column) { output.at<T>(row_, column) = value; });
  }

 private:
  template <typename Body>
  __device__ void for_each_column(Body&& body) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const int64_t column = (int64_t{blockIdx.x} * kPerThread + i) * blockDim.x + threadIdx.x;
      if (column < problem_.n()) body(values_[i], column);
    }
  }

  const GemmProblem& problem_;
  const int64_t row_;
  Floats<kPerThread> values_{};
};

template <typename T, typename Family>
__global__ void __launch_bounds__(kThreads)
    fallback_epilogue(const float* product, const __grid_constant__ GemmProblem p) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < p.m(); row += gridDim.y * blockDim.y) {
    RowValues<T> values(product, p, row);
    Family::apply(values);
    values.store(p.out());
  }
}

}  // namespace

void launch_fallback_epilogue(const float* product, const GemmProblem& problem, const Stream& stream) {
  const int threads_per_row =
      ceil_pow2(static_cast<int>(std::min<int64_t>(ceil_div(problem.n(), kPerThread), kThreads)));
  const int rows_per_cta = kThreads / threads_per_row;
  const LaunchShape shape{dim3(ceil_div(problem.n(), threads_per_row * kPerThread),
                               std::min<int64_t>(ceil_div(problem.m(), rows_per_cta), 65535)),
                          dim3(threads_per_row, rows_per_cta)};
  with_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) {
      launch<fallback_epilogue<decltype(type), decltype(family)>>(shape, stream, product, problem);
    });
  });
}

}  // namespace fusekit
