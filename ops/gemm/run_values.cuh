// The `values` of a family's `apply` (epilogue.h) for kernels in which a thread has a run of adjacent elements of one
// row. A run moves in one access where the layout allows.
#pragma once

#include "activation/formulas.cuh"
#include "common/vector.cuh"
#include "gemm/problem.h"

namespace fusekit {

inline constexpr int kOutputRun = 4;

/// Where a thread's run lies in each `[M, N]` matrix. It may reach past the last column.
struct OutputRun {
  int64_t row;
  int64_t column;

  template <typename T>
  [[nodiscard]] __device__ Floats<kOutputRun> load(const Matrix& input) const {
    Elements<T> run{};
    if (const Elements<T>* whole = as_whole<T>(input)) {
      run = *whole;
    } else {
      for_each_inside(input, [&](int i) { run.elements[i] = input.at<T>(row, column + i); });
    }
    Floats<kOutputRun> values;
#pragma unroll
    for (int i = 0; i < kOutputRun; ++i) values[i] = run.elements[i];
    return values;
  }

  template <typename T>
  __device__ void store(const Matrix& output, const Floats<kOutputRun>& values) const {
    Elements<T> run;
#pragma unroll
    for (int i = 0; i < kOutputRun; ++i) run.elements[i] = values[i];
    if (Elements<T>* whole = as_whole<T>(output)) {
      *whole = run;
    } else {
      for_each_inside(output, [&](int i) { output.at<T>(row, column + i) = run.elements[i]; });
    }
  }

 private:
  template <typename T>
  struct alignas(kOutputRun * sizeof(T)) Elements {
    T elements[kOutputRun];
  };

  /// The run's elements of `matrix`, if one access can move them all.
  template <typename T>
  [[nodiscard]] __device__ Elements<T>* as_whole(const Matrix& matrix) const {
    T* const first = &matrix.at<T>(row, column);
    const bool whole = matrix.column_stride == 1 && column + kOutputRun <= matrix.columns &&
                       reinterpret_cast<uintptr_t>(first) % sizeof(Elements<T>) == 0;
    return whole ? reinterpret_cast<Elements<T>*>(first) : nullptr;
  }

  template <typename Body>
  __device__ void for_each_inside(const Matrix& matrix, Body body) const {
#pragma unroll
    for (int i = 0; i < kOutputRun; ++i) {
      if (column + i < matrix.columns) body(i);
    }
  }
};

/// value = f(value, other)
template <typename F>
__device__ inline void merge(Floats<kOutputRun>& values, const Floats<kOutputRun>& others, F f) {
#pragma unroll
  for (int i = 0; i < kOutputRun; ++i) values[i] = f(values[i], others[i]);
}

template <typename T>
class RunValues {
 public:
  __device__ RunValues(const GemmProblem& problem, const OutputRun& run, const Floats<kOutputRun>& product)
      : problem_(problem), run_(run), values_(product) {}

  template <typename F>
  __device__ void map(F f) {
#pragma unroll
    for (float& value : values_) value = f(value);
  }

  template <int kInput, typename F>
  __device__ void combine(Input<kInput>, F f) {
    if (problem_.inputs[kInput].data != nullptr) merge(values_, run_.load<T>(problem_.inputs[kInput]), f);
  }

  template <typename F>
  __device__ void combine(const RunValues& others, F f) {
    merge(values_, others.values_, f);
  }

  template <int kOutput>
  __device__ void keep(Output<kOutput>) const {
    if (problem_.outputs[kOutput].data != nullptr) run_.store<T>(problem_.outputs[kOutput], values_);
  }

  template <int kOutput>
  __device__ void activate(Output<kOutput> preactivation) {
    keep(preactivation);
    fusekit::activate<kAccuracyFor<T>>(problem_.activation, values_);
  }

 private:
  const GemmProblem& problem_;
  const OutputRun run_;
  Floats<kOutputRun> values_;
};

}  // namespace fusekit
