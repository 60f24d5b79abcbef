// Runs a family's `apply` (epilogue.h) on a product that lies in memory in fp32.
//
// A thread takes a run of adjacent elements, and moves the run in one access where the layout allows.
#include "gemm/epilogue_kernel.h"

#include <algorithm>
#include <functional>

#include "activation/formulas.cuh"
#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/vector.cuh"
#include "gemm/choice.h"
#include "gemm/families.h"

namespace fusekit {
namespace {

constexpr int kThreads = 128;
constexpr int kPerThread = 4;

template <typename T>
struct alignas(kPerThread * sizeof(T)) Run {
  T elements[kPerThread];
};

/// A thread's elements of one row.
template <typename T>
class RowValues {
 public:
  /// Adds up the slices in their order. A workspace's rows are padded to whole runs.
  __device__ RowValues(const Partials& product, const GemmProblem& problem, int64_t row, int64_t column)
      : problem_(problem), row_(row), column_(column) {
    values_ = load<float>({product.data, problem.m(), problem.n(), product.pitch, 1});
    const float* slice = product.data + row * product.pitch + column;
    for (int first = 1; first < product.slices; first += kSlicesInFlight) {
      Packed<float> terms[kSlicesInFlight];
#pragma unroll
      for (int i = 0; i < kSlicesInFlight; ++i) {
        terms[i] = load_packed_if<kPerThread>(first + i < product.slices, slice += product.slice_stride);
      }
#pragma unroll
      for (const Packed<float>& term : terms) merge(unpack(term), std::plus{});
    }
  }

  template <typename F>
  __device__ void map(F f) {
#pragma unroll
    for (float& value : values_) value = f(value);
  }

  template <int kInput, typename F>
  __device__ void combine(Input<kInput>, F f) {
    if (problem_.inputs[kInput].data != nullptr) merge(load<T>(problem_.inputs[kInput]), f);
  }

  template <int kOutput>
  __device__ void activate(Output<kOutput>) {
    if (problem_.outputs[kOutput].data != nullptr) store(problem_.outputs[kOutput]);
    fusekit::activate<kAccuracyFor<T>>(problem_.activation, values_);
  }

  __device__ void store(const Matrix& output) const {
    Run<T> run;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) run.elements[i] = values_[i];
    if (Run<T>* whole = whole_run<T>(output)) {
      *whole = run;
    } else {
      for_each_inside([&](int i) { output.at<T>(row_, column_ + i) = run.elements[i]; });
    }
  }

 private:
  template <typename U>
  __device__ Floats<kPerThread> load(const Matrix& input) const {
    Run<U> run{};
    if (const Run<U>* whole = whole_run<U>(input)) {
      run = *whole;
    } else {
      for_each_inside([&](int i) { run.elements[i] = input.at<U>(row_, column_ + i); });
    }
    Floats<kPerThread> values;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) values[i] = run.elements[i];
    return values;
  }

  /// The thread's elements of `matrix`, if one access can move them all.
  template <typename U>
  __device__ Run<U>* whole_run(const Matrix& matrix) const {
    U* const first = &matrix.at<U>(row_, column_);
    const bool whole = matrix.column_stride == 1 && column_ + kPerThread <= problem_.n() &&
                       reinterpret_cast<uintptr_t>(first) % sizeof(Run<U>) == 0;
    return whole ? reinterpret_cast<Run<U>*>(first) : nullptr;
  }

  template <typename Body>
  __device__ void for_each_inside(Body body) const {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (column_ + i < problem_.n()) body(i);
    }
  }

  template <typename F>
  __device__ void merge(const Floats<kPerThread>& others, F f) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) values_[i] = f(values_[i], others[i]);
  }

  const GemmProblem& problem_;
  const int64_t row_;
  const int64_t column_;
  Floats<kPerThread> values_;
};

template <typename T, typename Family>
__global__ void __launch_bounds__(kThreads, 8)
    apply_epilogue(const Partials product, const __grid_constant__ GemmProblem p) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const int64_t column = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kPerThread;
  if (column >= p.n()) return;
  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < p.m(); row += gridDim.y * blockDim.y) {
    RowValues<T> values(product, p, row, column);
    Family::apply(values);
    values.store(p.out());
  }
}

}  // namespace

void launch_epilogue(const Partials& product, const GemmProblem& problem, const Stream& stream) {
  const int threads_per_row =
      ceil_pow2(static_cast<int>(std::min<int64_t>(ceil_div(problem.n(), kPerThread), kThreads)));
  const int rows_per_cta = kThreads / threads_per_row;
  const LaunchShape shape{dim3(ceil_div(problem.n(), threads_per_row * kPerThread),
                               std::min<int64_t>(ceil_div(problem.m(), rows_per_cta), 65535)),
                          dim3(threads_per_row, rows_per_cta)};
  with_portable_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) {
      launch<apply_epilogue<decltype(type), decltype(family)>>(shape, stream, product, problem);
    });
  });
}

}  // namespace fusekit
